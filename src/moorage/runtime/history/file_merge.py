"""Three-way merge of what is at one path."""

from typing import NamedTuple

from msgspec.structs import replace

from moorage.core.effects import Entry, Step, path_label, same_entry
from moorage.core.file_conflict import FileConflict, Sides
from moorage.core.line_diff import Lines
from moorage.core.store import BlobBatch, WorkspaceStore
from moorage.core.text import byte_size
from moorage.core.text_merge import Keep, Merge, merge
from moorage.core.threads import run_to_end
from moorage.runtime.diffs import NotTextError, check_size, checked_lines

_SHOWN_OVERLAPS = 5
_SHOWN_BYTES = 4000


class Unmergeable(Exception):
    def __init__(self, conflict: FileConflict) -> None:
        self.conflict = conflict


class FileMerger(NamedTuple):
    """Merged content goes to `blobs`, with the time `now_ns`."""

    store: WorkspaceStore
    blobs: BlobBatch
    keep: Keep | None
    now_ns: int

    async def merged(self, step: Step, current: Entry | None, *, is_raced: bool) -> Entry | None:
        """`current`, with what the step does. Raises `NotFoundError` if content has expired.

        If it `is_raced`, its `before` is not the version that its `after` was made from.
        """
        base, incoming = None if is_raced else step.before, step.after
        if same_entry(current, incoming):
            return current
        if not is_raced and same_entry(current, base):
            return incoming
        if current and incoming and current.type == incoming.type == "directory":
            return incoming if base and base.mode == current.mode else current
        try:
            if current and incoming and current.type == incoming.type == "file":
                return await self._file(step, base, current, incoming, is_raced)
            raise _conflict(step, "was changed in another way", current)
        except Unmergeable:
            if self.keep in ("current", "incoming"):
                return current if self.keep == "current" else incoming
            raise

    async def _file(
        self, step: Step, base: Entry | None, current: Entry, incoming: Entry, is_raced: bool
    ) -> Entry:
        base = base if base and base.type == "file" else None
        mode = current.mode
        if (base and base.mode == current.mode) or self._prefers_mode(base, incoming):
            mode = incoming.mode
        elif incoming.mode not in (current.mode, base and base.mode) and self.keep is None:
            raise _conflict(step, "was given another mode", current)
        if incoming.digest in (current.digest, base and base.digest):
            return replace(current, mode=mode)
        if base and base.digest == current.digest:
            return replace(incoming, mode=mode, owner=current.owner, xattrs=current.xattrs)
        try:
            sides = await self._lines(current), await self._lines(incoming)
            origin = await self._lines(base) if base else None
        except NotTextError as reason:
            raise _conflict(step, f"cannot be merged, as it is {reason}", current) from None
        result = await run_to_end(lambda: merge(origin, *sides))
        if result.overlaps and self.keep is None:
            why = "while the command ran" if is_raced else "in the same lines"
            raise Unmergeable(FileConflict(_label(step), f"was changed {why}", _sides(result)))
        data = result.text(self.keep or "current")
        if (digest := self.blobs.put(data)) == current.digest:
            return replace(current, mode=mode)
        return Entry("file", mode, len(data), digest, self.now_ns, current.owner, current.xattrs)

    def _prefers_mode(self, base: Entry | None, incoming: Entry) -> bool:
        return self.keep == "incoming" and not (base and base.mode == incoming.mode)

    async def _lines(self, entry: Entry) -> Lines:
        check_size(entry)
        assert entry.digest is not None
        held = self.blobs.held.get(entry.digest)
        return checked_lines(await self.store.read_blob(entry.digest) if held is None else held)


def _conflict(step: Step, reason: str, current: Entry | None) -> Unmergeable:
    sides = Sides(None, _described(current), _described(step.after))
    return Unmergeable(FileConflict(_label(step), reason if current else "is gone", (sides,)))


def _described(entry: Entry | None) -> str:
    if entry is None:
        return "nothing"
    if entry.type != "file":
        return f"a {entry.type}"
    return f"a file of {byte_size(entry.size)}, mode {entry.mode:o}, SHA-256 {entry.digest:.12}"


def _sides(result: Merge) -> tuple[Sides, ...]:
    return tuple(
        Sides(overlap.start + 1, _excerpt(overlap.current), _excerpt(overlap.incoming))
        for overlap in result.overlaps[:_SHOWN_OVERLAPS]
    )


def _excerpt(lines: Lines) -> str:
    data = b"".join(lines)
    rest = "…" if len(data) > _SHOWN_BYTES else ""
    return data[:_SHOWN_BYTES].decode(errors="backslashreplace") + rest


def _label(step: Step) -> str:
    return path_label(step.root, step.path)
