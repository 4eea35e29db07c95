"""Writing changes as a patch that `git apply` accepts. It is always valid UTF-8."""

import base64
import hashlib
import re
import string
import zlib
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress

from moorage.core.effects import Change, Entry, steps_of
from moorage.core.errors import NotFoundError, StateError
from moorage.core.git_paths import git_path
from moorage.core.line_diff import compare
from moorage.core.store import WorkspaceStore
from moorage.core.text import inert_line
from moorage.core.threads import run_to_end
from moorage.runtime.diffs import NotTextError, read_lines, unified

_NEEDS_QUOTES = re.compile(rb'[^ -~]|["\\]')
_LENGTH_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_LINE_BYTES = len(_LENGTH_LETTERS)
_CHUNK = 1 << 20

_Version = tuple[bytes, Entry | None]


async def patch_of(store: WorkspaceStore, changes: Iterable[Change]) -> AsyncIterator[str]:
    """Git knows only files, links and the executable bit, and refuses to patch its own files."""
    pairs = [pair for change in changes for pair in _pairs(change)]
    for path, entry in (each for old, new in pairs if _differ(old, new) for each in (old, new)):
        try:
            if entry and entry.digest:
                await store.read_blob(entry.digest, 0, 0)
        except NotFoundError:
            name = inert_line(path.decode(errors="replace"))
            raise StateError(
                f"There can be no patch: the content of {name} is no longer stored."
            ) from None
    for old, new in pairs:
        yield _header(old, new)
        if _differ(old, new):
            async for text in _body(store, old, new):
                yield text


def _pairs(change: Change) -> list[tuple[_Version, _Version]]:
    steps = [step for step in steps_of([change]) if git_path(step.root, step.path) is None]
    if len(steps) == 2:
        return [((steps[0].path, change.before), (steps[1].path, change.after))]
    pairs: list[tuple[_Version, _Version]] = []
    for step in steps:
        before, after = (e if e and e.digest else None for e in (step.before, step.after))
        old, new, absent = (step.path, before), (step.path, after), (step.path, None)
        if before and after and before.type != after.type:
            pairs += [(old, absent), (absent, new)]
        elif _differ(old, new) or _mode(before) != _mode(after):
            pairs.append((old, new))
    return pairs


def _differ(old: _Version, new: _Version) -> bool:
    return (old[1] and old[1].digest) != (new[1] and new[1].digest)


def _mode(entry: Entry | None) -> str | None:
    if entry is None:
        return None
    return "120000" if entry.type == "symlink" else "100755" if entry.mode & 0o100 else "100644"


def _header(old: _Version, new: _Version) -> str:
    lines = [f"diff --git {_name(b'a/' + old[0])} {_name(b'b/' + new[0])}"]
    old_mode, new_mode = _mode(old[1]), _mode(new[1])
    if old_mode is None:
        lines.append(f"new file mode {new_mode}")
    elif new_mode is None:
        lines.append(f"deleted file mode {old_mode}")
    elif old_mode != new_mode:
        lines += [f"old mode {old_mode}", f"new mode {new_mode}"]
    if old[0] != new[0]:
        lines += ["similarity index 100%", f"rename from {_name(old[0])}"]
        lines.append(f"rename to {_name(new[0])}")
    return "".join(f"{line}\n" for line in lines)


async def _body(store: WorkspaceStore, old: _Version, new: _Version) -> AsyncIterator[str]:
    before, after = old[1], new[1]
    mode = f" {_mode(after)}" if _mode(before) == _mode(after) else ""
    yield f"index {await _object_id(store, before)}..{await _object_id(store, after)}{mode}\n"
    if (hunks := await _hunks(store, before, after)) is None:
        yield f"GIT binary patch\nliteral {after.size if after else 0}\n"
        async for lines in _encoded(store, after):
            yield lines
        yield "\n"
    elif hunks:
        yield f"--- {_label(b'a/', old)}\n+++ {_label(b'b/', new)}\n{hunks}"


async def _hunks(store: WorkspaceStore, before: Entry | None, after: Entry | None) -> str | None:
    with suppress(NotTextError, UnicodeDecodeError):
        old, new = await read_lines(store, before), await read_lines(store, after)
        return unified(old, new, await run_to_end(lambda: compare(old, new).hunks())).decode()
    return None


def _name(path: bytes) -> str:
    escaped = _NEEDS_QUOTES.sub(lambda match: b"\\%03o" % match[0][0], path).decode()
    return f'"{escaped}"' if _NEEDS_QUOTES.search(path) else escaped


def _label(prefix: bytes, version: _Version) -> str:
    path, entry = version
    # A tab tells where a name with spaces ends.
    return _name(prefix + path) + "\t" * (b" " in path) if entry else "/dev/null"


async def _chunks(store: WorkspaceStore, entry: Entry | None) -> AsyncIterator[bytes]:
    if entry and entry.digest:
        for offset in range(0, entry.size, _CHUNK):
            yield await store.read_blob(entry.digest, offset, _CHUNK)


async def _object_id(store: WorkspaceStore, entry: Entry | None) -> str:
    if entry is None:
        return "0" * 40
    digest = hashlib.sha1(b"blob %d\0" % entry.size, usedforsecurity=False)
    async for chunk in _chunks(store, entry):
        digest.update(chunk)
    return digest.hexdigest()


async def _encoded(store: WorkspaceStore, entry: Entry | None) -> AsyncIterator[str]:
    compressor, rest = zlib.compressobj(), b""
    async for chunk in _chunks(store, entry):
        rest += compressor.compress(chunk)
        whole = len(rest) - len(rest) % _LINE_BYTES
        yield _base85_lines(rest[:whole])
        rest = rest[whole:]
    yield _base85_lines(rest + compressor.flush())


def _base85_lines(data: bytes) -> str:
    pieces = (data[start : start + _LINE_BYTES] for start in range(0, len(data), _LINE_BYTES))
    return "".join(
        f"{_LENGTH_LETTERS[len(piece) - 1]}{base64.b85encode(piece, pad=True).decode()}\n"
        for piece in pieces
    )
