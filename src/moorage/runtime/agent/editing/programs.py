"""`edit_file` and `apply_patch`. Each works out all of its changes before it writes any."""

import asyncio
import re

from moorage.core.errors import MoorageError, NotFoundError, UsageError
from moorage.core.text import counted, inert_line
from moorage.runtime.agent.editing.draft import Draft
from moorage.runtime.agent.editing.patches import FilePatch, apply_hunks, parse_patch
from moorage.runtime.agent.editing.text import MismatchError, TextFile, numbers
from moorage.runtime.egress.programs import Caller, Reply, Shim

_EDIT_USAGE = """\
Usage: edit_file [--all] FILE OLD NEW
       edit_file [--all] FILE <<'EOF'
<<<<<<< SEARCH
old lines
=======
new lines
>>>>>>> REPLACE
EOF
Replaces exact text, which must be in FILE once, unless you pass --all. Give as many blocks as you
like. If one does not match, nothing is changed."""
_PATCH_USAGE = """\
Usage: apply_patch <<'EOF'
--- a/FILE
+++ b/FILE
@@
 context
-old line
+new line
EOF
Applies a unified diff, whose line numbers are optional, or a "*** Begin Patch" patch. If one hunk
does not match, nothing is changed."""
_BLOCK = re.compile(r"\s*^<{7} ?SEARCH *\n(.*?)^>{7} ?REPLACE *$", re.MULTILINE | re.DOTALL)
_DIVIDER = re.compile(r"^={7} *\n", re.MULTILINE)


async def edit(caller: Caller, arguments: list[str]) -> Reply:
    if arguments in (["-h"], ["--help"]):
        return Reply(f"{_EDIT_USAGE}\n".encode())
    if everywhere := "--all" in arguments and len(arguments) in (2, 4):
        arguments.remove("--all")
    match arguments:
        case [path]:
            pairs, whole_lines = _blocks(await _input(caller)), True
        case [path, old, new]:
            pairs, whole_lines = [(old, new)], False
        case _:
            raise UsageError(_EDIT_USAGE)
    file, lines = await _read(caller.files, path), []
    for number, (old, new) in enumerate(pairs, 1):
        try:
            lines += await asyncio.to_thread(
                file.replace, old, new, everywhere=everywhere, whole_lines=whole_lines
            )
        except MismatchError as error:
            return _refusal(error, f"Block {number}: " if len(pairs) > 1 else "")
    await caller.files.write(path, file.encoded())
    places = f"{counted(len(lines), 'place')}, at line{'s' * (len(lines) > 1)} {numbers(lines)}"
    return Reply(f"Edited {file.name} in {places}.\n".encode())


async def apply_patch(caller: Caller, arguments: list[str]) -> Reply:
    if arguments in (["-h"], ["--help"]):
        return Reply(f"{_PATCH_USAGE}\n".encode())
    if len(arguments) > 1 or (arguments and "\n" not in arguments[0]):
        raise UsageError(_PATCH_USAGE)
    patches = parse_patch(arguments[0] if arguments else await _input(caller))
    draft, done = Draft(caller.files), list[str]()
    try:
        for patch in patches:
            await _patch(draft, patch)
    except (MismatchError, NotFoundError) as error:
        return _refusal(error)
    try:
        # Again, on the real files: two names may lead to one file, which a draft cannot know.
        for patch in patches:
            await _patch(caller.files, patch)
            done.append(inert_line(patch.target or patch.source or ""))
    except MoorageError as error:
        if not done:
            raise  # Some of this file may have been written, so this is no refusal.
        return Reply(stderr=f"{error}\nAlready patched: {', '.join(done)}.\n", code=1)
    return Reply(f"Patched {', '.join(dict.fromkeys(done))}.\n".encode())


async def _patch(files: Shim | Draft, patch: FilePatch) -> None:
    source, target = patch.source, patch.target
    if target and target != source and await files.read(target) is not None:
        raise MismatchError(f"{inert_line(target)} exists already.")
    file = await _read(files, source) if source else TextFile(inert_line(target or ""))
    await asyncio.to_thread(apply_hunks, file, patch.hunks)
    if target is None:
        await files.remove(source or "")
        return
    # A write is the likelier to fail, so it goes first. A read-only file can still be moved.
    if patch.hunks or not source:
        await files.write(source or target, file.encoded())
    if source and source != target:
        await files.move(source, target)


def _refusal(error: Exception, place: str = "") -> Reply:
    return Reply(stderr=f"{place}{error}\nNothing was changed.\n", code=1)


async def _input(caller: Caller) -> str:
    return (await caller.read_input()).decode(errors="surrogateescape").replace("\r\n", "\n")


async def _read(files: Shim | Draft, path: str) -> TextFile:
    if (data := await files.read(path)) is None:
        raise NotFoundError(f"There is no file {inert_line(path)}.")
    return TextFile.decoded(path, data)


def _blocks(text: str) -> list[tuple[str, str]]:
    # A search would read to the end of the text again from each SEARCH that has no REPLACE.
    blocks, end = [], 0
    while block := _BLOCK.match(text, end):
        blocks.append(block[1])
        end = block.end()
    if not blocks or text[end:].strip():
        raise UsageError(f"The input is not made of SEARCH and REPLACE blocks.\n{_EDIT_USAGE}")
    halves = [_DIVIDER.split(each) for each in blocks]
    if any(len(each) != 2 for each in halves):
        raise UsageError(
            "Each block needs exactly one ======= line.",
            "For text that has such a line, use edit_file FILE OLD NEW or apply_patch.",
        )
    return [(old.removesuffix("\n"), new.removesuffix("\n")) for old, new in halves]
