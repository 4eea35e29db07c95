"""Recognising a command that only read a SQLite database which another program has open.

In its view, the command is the database's only user. So when it closes one in WAL mode, SQLite
copies the write-ahead log into the database and deletes the log. That changes no row.
The layout of the log is described at https://sqlite.org/fileformat2.html#walformat.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from moorage.core.effects import Entry, Step, path_label
from moorage.core.store import BlobBatch, WorkspaceStore
from moorage.core.text import inert_line
from moorage.core.threads import run_to_end
from moorage.runtime.applier import applier_of

_LARGEST = 256 << 20
_LOG, _SHARED_MEMORY = b"-wal", b"-shm"
_MAGIC = (0x377F0682, 0x377F0683)
_HEADER = struct.Struct(">I4xI4x8s8x")  # The magic number, the size of a page, and the salt.
_FRAME = struct.Struct(">II8s8x")  # The page, the database's pages if it ends a commit, the salt.

IsRaced = Callable[[Step], bool]
"""Whether a step's old version may be newer than the one that the command saw."""


async def without_reads(
    store: WorkspaceStore, steps: list[Step], blobs: BlobBatch, is_raced: IsRaced
) -> tuple[list[Step], list[str]]:
    """Leave out what SQLite does to an open database's files just to read it. Add notes."""
    notes = []
    for database, dropped in await _only_read(store, steps, blobs, is_raced):
        steps = [step for step in steps if step not in dropped]
        notes.append(
            f"{database} is open in another program, so the command read a copy of it, and its "
            "files were left as they are."
        )
    return steps, notes


async def _only_read(
    store: WorkspaceStore, steps: Sequence[Step], blobs: BlobBatch, is_raced: IsRaced
) -> list[tuple[str, list[Step]]]:
    """The name of each such database, and the steps on its files."""
    databases: dict[tuple[str, bytes], dict[bytes, Step]] = defaultdict(dict)
    for step in steps:
        if step.before and step.path.endswith((_LOG, _SHARED_MEMORY)):
            databases[step.root, step.path[:-4]][step.path[-4:]] = step
    for step in steps if databases else ():
        if (step.root, step.path) in databases:
            databases[step.root, step.path][b""] = step
    found = []
    for place, files in databases.items():
        obstacles = await applier_of(store).review([*files.values()], None, blobs.held)
        is_open = any(obstacle.kind == "in_use" for obstacle in obstacles)
        if is_open and await run_to_end(partial(_keeps_every_row, files, blobs, is_raced)):
            found.append((inert_line(path_label(*place)), [*files.values()]))
    return found


def _keeps_every_row(files: dict[bytes, Step], blobs: BlobBatch, is_raced: IsRaced) -> bool:
    def read(entry: Entry | None) -> bytes:
        return blobs.read(entry.digest) if entry and entry.digest else b""

    entries = [entry for step in files.values() for entry in (step.before, step.after) if entry]
    if any(entry.type != "file" or entry.size > _LARGEST for entry in entries):
        return False
    log, database = files.get(_LOG), files.get(b"")
    old_log = read(log.before) if log else b""
    if log and not old_log.startswith(read(log.after)):
        return False
    if database is None:
        return True
    if not (database.before and database.after and database.before.mode == database.after.mode):
        return False
    has_grown = bool(log and is_raced(log))
    return is_checkpoint(read(database.before), old_log, read(database.after), has_grown)


def is_checkpoint(before: bytes, log: bytes, after: bytes, has_grown: bool = True) -> bool:
    """Whether `after` is `before` with some of the log's commits, from the first on, copied in.

    It needs them all, unless the log `has_grown` since it was read. Deleting the newest rows can
    give exactly the bytes of an earlier commit.
    """
    if len(log) < _HEADER.size:
        return False
    magic, size, salt = _HEADER.unpack_from(log)
    if magic not in _MAGIC or not 512 <= size <= 65536 or len(after) % size:
        return False
    pages = len(after) // size

    def differs(page: int, content: bytes) -> bool:
        return page <= pages and after[(page - 1) * size : page * size] != content

    wrong = {n for n in range(1, pages + 1) if differs(n, before[(n - 1) * size : n * size])}
    matches = False
    for offset in range(_HEADER.size, len(log) - _FRAME.size - size + 1, _FRAME.size + size):
        page, committed_pages, frame_salt = _FRAME.unpack_from(log, offset)
        if frame_salt != salt:
            break
        content = log[offset + _FRAME.size : offset + _FRAME.size + size]
        (wrong.add if differs(page, content) else wrong.discard)(page)
        if committed_pages:
            matches = committed_pages == pages and not wrong
        if matches and has_grown:
            break
    return matches
