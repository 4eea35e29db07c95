"""Reading the attached folder without following a symlink (WF-24, WF-28, WF-29)."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from moorage.core.blobs import digest_of
from moorage.core.effects import Entry, EntryType, is_plain_path, portable_path
from moorage.core.errors import NotFoundError
from moorage.core.git_index import staged_digest
from moorage.core.store import FileInfo

TYPES: dict[int, EntryType] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symlink",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
}


def parent_of(path: bytes) -> bytes:
    return path.rpartition(b"/")[0]


class Folder:
    def __init__(self, top: Path) -> None:
        self.top = top

    def locate(self, path: bytes) -> Path:
        return self.top / os.fsdecode(path)

    def status(self, path: bytes) -> os.stat_result | None:
        """`None` for whatever counts as absent. The empty path is the folder itself."""
        if path and not is_plain_path(path):
            return None
        place = bytes(self.top)
        try:
            for part in path.split(b"/"):
                if not stat.S_ISDIR(os.lstat(place).st_mode):
                    return None
                place += b"/" + part
            return os.lstat(place)
        except FileNotFoundError:
            return None

    def type(self, path: bytes) -> EntryType | None:
        status = self.status(path)
        return TYPES.get(stat.S_IFMT(status.st_mode)) if status else None

    def touched(self, path: bytes, since_ns: int) -> bool:
        status = self.status(path)
        return status is not None and status.st_ctime_ns > since_ns

    def entry(self, path: bytes, put: Callable[[bytes], str] = digest_of) -> Entry | None:
        status, type = self.status(path), self.type(path)
        if status is None or type is None:
            return None
        if type not in ("file", "symlink"):
            return Entry(type, stat.S_IMODE(status.st_mode))
        place = self.locate(path)
        data = place.read_bytes() if type == "file" else os.readlink(bytes(place))
        mode = stat.S_IMODE(status.st_mode) if type == "file" else 0o777
        return Entry(type, mode, len(data), put(data), status.st_mtime_ns)

    def children(self, path: bytes) -> list[bytes]:
        names = os.listdir(bytes(self.locate(path))) if self.type(path) == "directory" else []
        return sorted(os.path.join(path, name) for name in names)

    def listing(self, path: bytes) -> list[FileInfo]:
        self._require(path, "directory")
        infos = []
        for child in self.children(path):
            if (status := self.status(child)) and (type := self.type(child)):
                text, encoded = portable_path(child)
                infos.append(FileInfo(text, type, status.st_size, status.st_mtime_ns, encoded))
        return infos

    def read(self, path: bytes, offset: int = 0, size: int = -1) -> bytes:
        self._require(path, "file")
        with self.locate(path).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def fingerprint(self, git_directory: bytes) -> str:
        names = (b"HEAD", b"index", b"packed-refs", b"refs", b"reftable")
        return digest_of(repr([self._state(git_directory + b"/" + n) for n in names]).encode())

    def _state(self, path: bytes) -> list[tuple[bytes, str]]:
        if self.type(path) == "file":
            return [(path, staged_digest(self.read(path)))]
        return [state for child in self.children(path) for state in self._state(child)]

    def _require(self, path: bytes, type: EntryType) -> None:
        if self.type(path) != type:
            raise NotFoundError(f"The folder has no {type} {portable_path(path)[0]!r}.")
