"""Working out which of the host's files a command only moved, gave a new mode, or added to.

A view holds copies, so those look like any other change. Yet they must be applied to the host's own
file, which another program may have open, and may have been writing to all along.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, Step

_CHUNK = 1 << 20
_LONGEST_TAIL = 16 << 20


class Identities:
    """Of one root.

    `busy` has a descriptor for each host file that another program changed during the command, and
    `linked` the host files with several names. `copies` has the view's files that began as copies
    of the host's, with a descriptor for those whose path is also `busy`.
    """

    def __init__(self, blobs: BlobWriter, since_ns: int) -> None:
        self.busy: dict[bytes, int] = {}
        self.linked: set[bytes] = set()
        self.copies: dict[bytes, int | None] = {}
        self._blobs = blobs
        self._since_ns = since_ns

    def traced(self, steps: list[Step]) -> list[Step]:
        """Give each file that is still the host's the inode of that, and what it has gained."""
        if not (self.copies or self.linked):
            return steps
        files = {step.path: step for step in steps if _is_file(step.before) or _is_file(step.after)}
        found: dict[bytes, Entry] = {}
        left: dict[bytes, Entry] = {}
        for path, step in files.items():
            if (before := step.before) and before.type == "file":
                if step.after and step.after.digest == before.digest:
                    found[path] = replace(step.after, inode=before.inode)
                else:
                    left[path] = before
        arrived = {
            path: step.after
            for path, step in files.items()
            if step.after and step.after.type == "file" and path not in found
        }
        for path, source in self._moves(arrived, left, files):
            before, after = left.pop(source), arrived.pop(path)
            mtime_ns = after.mtime_ns if before.digest == after.digest else before.mtime_ns
            found[path] = replace(before, mode=after.mode, mtime_ns=mtime_ns)
        for path in arrived.keys() & left.keys() & self.busy.keys():
            if rebased := self._on_top_of_growth(path, left[path], arrived[path]):
                found[path] = rebased
        traced = (replace(s, after=found[s.path]) if s.path in found else s for s in steps)
        return [step for step in traced if step.after != step.before]

    def _moves(
        self, arrived: dict[bytes, Entry], left: dict[bytes, Entry], files: dict[bytes, Step]
    ) -> Iterator[tuple[bytes, bytes]]:
        """Yield a target and its source, which the caller removes from `arrived` and `left`."""
        for by_name in (True, False):
            # A move keeps the time. A copy that keeps it too is not among the `copies`, but then
            # neither is a moved file that has other names.
            sources: dict[object, list[bytes]] = defaultdict(list)
            for path, entry in sorted(left.items(), reverse=True):
                sources[entry.digest, entry.mtime_ns, by_name and _name(path)].append(path)
            for path, entry in sorted(arrived.items()):
                alike = sources.get((entry.digest, entry.mtime_ns, by_name and _name(path)))
                if alike and (path in self.copies or alike[-1] in self.linked):
                    yield path, alike.pop()
        for path in sorted(arrived.keys() & self.copies.keys()) if self.busy else ():
            entry = arrived[path]
            if entry.size == 0 and files[path].before:
                continue  # Every file starts like an empty one.
            grown = [s for s in self.busy if s in left and s != path and self._starts_as(s, entry)]
            if len(grown := [s for s in grown if _name(s) == _name(path)] or grown) == 1:
                yield path, grown[0]

    def _on_top_of_growth(self, path: bytes, before: Entry, after: Entry) -> Entry | None:
        """What the command's change makes of a file that has grown since the view copied it."""
        if (copy := self.copies.get(path)) is None:
            return None
        if self._starts_as(path, after):
            is_unwritten = after.mode != before.mode or after.mtime_ns <= self._since_ns
            return replace(before, mode=after.mode) if is_unwritten else None
        host = self.busy[path]
        shared = _shared_lines(host, copy, min(before.size, after.size))
        if not 0 < shared < before.size or max(before.size, after.size) - shared > _LONGEST_TAIL:
            return None
        theirs = os.pread(host, before.size - shared, shared)
        ours = os.pread(copy, after.size - shared, shared)
        # A command that rewrote the end of the file would have kept some of its lines.
        if not set(theirs.splitlines()).isdisjoint(ours.splitlines()):
            return None
        from tempfile import TemporaryFile

        with TemporaryFile() as both:
            both.writelines(_chunks(host, shared))
            both.write(theirs + ours)
            both.flush()
            digest, size = self._blobs.put_file(both.fileno())
        return replace(after, digest=digest, size=size)

    def _starts_as(self, busy: bytes, entry: Entry) -> bool:
        digest = hashlib.sha256()
        for chunk in _chunks(self.busy[busy], entry.size):
            digest.update(chunk)
        return digest.hexdigest() == entry.digest


def _shared_lines(first: int, second: int, limit: int) -> int:
    """The length of the whole lines that two files start with."""
    shared = offset = 0
    for ours, theirs in zip(_chunks(first, limit), _chunks(second, limit), strict=False):
        same = ours if ours == theirs else ours[: _first_difference(ours, theirs)]
        if b"\n" in same:
            shared = offset + same.rindex(b"\n") + 1
        if ours != theirs:
            break
        offset += len(ours)
    return shared


def _first_difference(first: bytes, second: bytes) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def _chunks(descriptor: int, limit: int) -> Iterator[bytes]:
    for offset in range(0, limit, _CHUNK):
        yield os.pread(descriptor, min(_CHUNK, limit - offset), offset)


def _is_file(entry: Entry | None) -> bool:
    return entry is not None and entry.type == "file"


def _name(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]
