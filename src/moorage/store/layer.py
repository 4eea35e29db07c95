"""Writing a branch's changed files into the directory that a sandbox lays over a root."""

import os
import stat
from contextlib import suppress

from moorage.core.branching import LayerUpdate
from moorage.core.effects import Entry, Step, path_label, same_entry
from moorage.core.entries import is_directory
from moorage.core.errors import NotFoundError, StoreError
from moorage.core.text import inert_line
from moorage.store.blobs import BlobSource
from moorage.store.folder.staging import Inheritance, Maker
from moorage.store.tree import Tree, ancestors_of


def write_layer(update: LayerUpdate, root: str, blobs: BlobSource) -> None:
    """This blocks."""
    writer = None
    try:
        os.makedirs(update.directory, exist_ok=True)
        with Tree(update.directory, writable=True) as layer, Tree(root, as_is=True) as below:
            (writer := _Writer(update, layer, below, blobs)).run()
    except (OSError, NotFoundError) as error:
        name = inert_line(path_label(update.root, writer.path if writer else b""))
        reason = error.strerror if isinstance(error, OSError) else "its content is no longer stored"
        raise StoreError(
            f"Could not write the branch's {name or 'files'} in {update.directory}: {reason}.",
            "The branch's history is intact. Free some space, or undo the turn that made the file.",
        ) from error


class _Writer:
    def __init__(self, update: LayerUpdate, layer: Tree, below: Tree, blobs: BlobSource) -> None:
        self.path = b""
        self._update = update
        self._layer = layer
        self._below = below
        self._maker = Maker(blobs)
        self._inherited = Inheritance(below.directory(b""))

    def run(self) -> None:
        update = self._update
        for child in self._layer.children(b"") if update.is_fresh else ():
            self._remove(child)
        for self.path in sorted({*update.changed, *update.retimed}):
            step = update.step_at(self.path)
            if step is None or self._gives_way(step):
                self._withdraw(self.path)
            elif self.path in update.changed and self._make_parents(self.path):
                self._put(self.path, step.after)

    def _gives_way(self, step: Step) -> bool:
        if not (step.before and same_entry(step.before, step.after)):
            return False
        status, known = self._status_below(step.path), step.before
        return status is None or (status.st_mtime_ns, status.st_size) != (
            known.mtime_ns,
            known.size,
        )

    def _put(self, path: bytes, entry: Entry | None) -> None:
        if not (is_directory(entry) and self._has_directory(path)):
            self._remove(path)
            if entry is None:
                parent, name = self._layer.locate(path)
                os.mknod(name, stat.S_IFCHR, 0, dir_fd=parent)
                # Or overlayfs would list the whiteout, once the root has no such directory.
                with suppress(OSError):
                    os.setxattr(f"/proc/self/fd/{parent}", "user.overlay.origin", b"")
                return
            self._maker.make(self._layer.locate(path), entry, self._inherited, "")
        if entry and is_directory(entry):
            self._layer.set_directory_mode(path, entry.mode)

    def _make_parents(self, path: bytes) -> bool:
        """Return false if the path is hidden, below a directory that the branch has removed."""
        for parent in reversed([*ancestors_of(path)]):
            if self._layer.lstat(parent) is None:
                self._put(parent, self._directory_below(parent))
            elif not self._has_directory(parent):
                return False
        return True

    def _withdraw(self, path: bytes) -> None:
        """Let the root's version show. A directory stays while the branch has anything in it."""
        if self._has_directory(path) and self._layer.children(path):
            self._put(path, self._directory_below(path))
            return
        self._remove(path)
        for parent in ancestors_of(path):
            is_needed = self._update.step_at(parent) or not self._has_directory(parent)
            if is_needed or self._layer.children(parent):
                return
            self._layer.remove_directory(parent)

    def _directory_below(self, path: bytes) -> Entry:
        """An overlay takes a directory's mode and owner from the top layer."""
        status = self._status_below(path)
        if status is None or not stat.S_ISDIR(status.st_mode):
            return Entry("directory", 0o755)
        return Entry(
            "directory", stat.S_IMODE(status.st_mode), owner=(status.st_uid, status.st_gid)
        )

    def _status_below(self, path: bytes) -> os.stat_result | None:
        with suppress(PermissionError):
            return self._below.lstat(path)
        return None

    def _has_directory(self, path: bytes) -> bool:
        return (status := self._layer.lstat(path)) is not None and stat.S_ISDIR(status.st_mode)

    def _remove(self, path: bytes) -> None:
        if self._layer.lstat(path):
            self._layer.remove_all([path])
