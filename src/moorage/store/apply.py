"""Bringing one root's files to the state that a committed journal entry describes.

Every step can be repeated, so recovering from a crash is running the whole entry again.
"""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress

from moorage.core.effects import Entry, Step, path_label, same_entry
from moorage.store.blobs import BlobSource
from moorage.store.check import holds_before, is_directory, untouched_since
from moorage.store.durable import sync_filesystem, sync_path
from moorage.store.tree import Tree, parent_of

# These pass, so the entry stays open for another try. Any other failure is about one path, and
# must not block the workspace for good.
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.EMFILE)
_SYNC_ONE_BY_ONE = 32
_NODE_TYPES = {"fifo": stat.S_IFIFO, "socket": stat.S_IFSOCK}


class Applier:
    """`checked_ns` is when the steps passed their check, or `None` after a crash."""

    def __init__(
        self,
        tree: Tree,
        blobs: BlobSource,
        number: int,
        checked_ns: int | None,
        staged: Tree | None,
    ) -> None:
        self._tree = tree
        self._blobs = blobs
        self._checked_ns = checked_ns
        self._staged = staged
        # Both names follow from the journal entry, so a second try finds what the first left.
        self._temporary = b".moorage-%d.tmp" % number
        self._copy_suffix = b".moorage-%d" % number
        self._written: list[bytes] = []
        self._moved_whole: set[bytes] = set()
        self._troubles: list[str] = []

    def apply(self, steps: Sequence[Step], *, synced: bool = True) -> list[str]:
        """Take steps that are in path order, and return a sentence for each that went astray."""
        if self._checked_ns is None:
            self._remove_temporaries(steps)
        for step in reversed(steps):
            if step.before and (not step.after or _changes_shape(step)):
                self._attempt(self._remove, step)
        for step in steps:
            if step.after:
                self._attempt(self._place, step)
        if synced:
            self._sync(steps)
        return self._troubles

    def _attempt(self, action: Callable[[Step], None], step: Step) -> None:
        try:
            action(step)
        except OSError as error:
            if error.errno in _PASSING:
                raise
            self._report(step, f"could not be changed: {error.strerror}")

    def _report(self, step: Step, trouble: str) -> None:
        self._troubles.append(f"{path_label(step.root, step.path)} {trouble}.")

    def _is_untouched(self, step: Step) -> bool:
        return self._checked_ns is not None and untouched_since(self._tree, step, self._checked_ns)

    def _remove(self, step: Step) -> None:
        if not self._is_untouched(step):
            current = self._tree.entry(step.path)
            if current is None or (
                step.after and is_directory(current) == is_directory(step.after)
            ):
                return
            is_expected = is_directory(current) and is_directory(step.before)
            if not (is_expected or holds_before(self._tree, self._blobs, step, current)):
                self._report(step, "was edited meanwhile, so it was not deleted")
                return
        if is_directory(step.before):
            self._tree.remove_directory(step.path)
        else:
            parent, name = self._tree.locate(step.path)
            os.unlink(name, dir_fd=parent)

    def _place(self, step: Step) -> None:
        after, path = step.after, step.path
        assert after is not None
        came_with_parent = parent_of(path) in self._moved_whole
        if after.type == "directory":
            is_new = step.before is None and not came_with_parent and self._is_untouched(step)
            if came_with_parent or (is_new and self._move_staged(path, path)):
                self._moved_whole.add(path)
            self._make_directory(path, after)
            return
        if came_with_parent:
            self._written.append(path)
            return
        if not self._is_untouched(step):
            current = self._tree.entry(path)
            if same_entry(current, after):
                self._written.append(path)
                return
            # A power cut can leave a file that was renamed into place without its bytes.
            is_blank = current is None or (current.type == "file" and current.size == 0)
            if not (is_blank or holds_before(self._tree, self._blobs, step, current)):
                path += self._copy_suffix
                kept = path_label(step.root, path)
                self._report(step, f"was edited meanwhile, so the command's version is in {kept}")
        if not (after.type == "file" and self._move_staged(step.path, path)):
            # A file that returns keeps its old time. One that changes must look new to `make`.
            self._write(path, after, keep_time=step.before is None)
        self._written.append(path)

    def _make_directory(self, path: bytes, entry: Entry) -> None:
        parent, name = self._tree.locate(path)
        with suppress(FileExistsError):
            os.mkdir(name, 0o700, dir_fd=parent)
            _adopt_owner(parent, name)
        self._tree.set_directory_mode(path, entry.mode)

    def _move_staged(self, source: bytes, path: bytes) -> bool:
        if self._staged is None:
            return False
        parent, name = self._tree.locate(path)
        try:
            staged_parent, staged_name = self._staged.locate(source)
            os.rename(staged_name, name, src_dir_fd=staged_parent, dst_dir_fd=parent)
        except OSError as error:
            if error.errno == errno.EXDEV:
                self._staged = None
            return False
        return True

    def _write(self, path: bytes, entry: Entry, *, keep_time: bool) -> None:
        parent, name = self._tree.locate(path)
        temporary = self._temporary
        try:
            if entry.type == "symlink":
                os.symlink(self._blobs.read(entry.digest or ""), temporary, dir_fd=parent)
            elif entry.type == "file":
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with (
                    self._blobs.open(entry.digest or "") as blob,
                    open(os.open(temporary, flags, 0o600, dir_fd=parent), "wb") as file,
                ):
                    shutil.copyfileobj(blob, file)
            else:
                os.mknod(temporary, _NODE_TYPES[entry.type], dir_fd=parent)
            _adopt_owner(parent, temporary)
            if entry.type != "symlink":
                os.chmod(temporary, entry.mode, dir_fd=parent)
            if keep_time and entry.mtime_ns:
                times = (entry.mtime_ns, entry.mtime_ns)
                os.utime(temporary, ns=times, dir_fd=parent, follow_symlinks=False)
            os.rename(temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary, dir_fd=parent)
            raise

    def _remove_temporaries(self, steps: Sequence[Step]) -> None:
        for parent in {parent_of(step.path) for step in steps if step.after}:
            with suppress(OSError):
                os.unlink(self._temporary, dir_fd=self._tree.directory(parent))

    def _sync(self, steps: Sequence[Step]) -> None:
        if len(steps) > _SYNC_ONE_BY_ONE or not self._sync_each(steps):
            self._tree.settle_modes()
            sync_filesystem(self._tree.root)

    def _sync_each(self, steps: Sequence[Step]) -> bool:
        if any(step.after and step.after.type not in ("file", "directory") for step in steps):
            return False
        directories = {parent_of(step.path) for step in steps}
        directories |= {step.path for step in steps if is_directory(step.after)}
        directories -= {step.path for step in steps if not is_directory(step.after)}
        self._tree.settle_modes()
        try:
            for path in self._written:
                parent, name = self._tree.locate(path)
                sync_path(name, parent)
            for path in directories:
                sync_path(".", self._tree.directory(path))
        except OSError as error:
            if error.errno in _PASSING:
                raise
            return False
        return True


def _changes_shape(step: Step) -> bool:
    """A rename can put anything in place of anything else, unless just one is a directory."""
    return is_directory(step.before) != is_directory(step.after)


def _adopt_owner(parent: int, name: bytes) -> None:
    """What root makes in someone else's directory should be theirs."""
    if os.geteuid() == 0 and (owner := os.fstat(parent)).st_uid != 0:
        os.chown(name, owner.st_uid, owner.st_gid, dir_fd=parent, follow_symlinks=False)
