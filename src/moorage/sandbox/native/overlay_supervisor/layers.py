"""One fresh overlay for each root, for each command."""

import os
import stat

from .. import linux
from . import view, wire

_RECONFIGURE = 7
_PICK_DESCRIPTOR = 8
_CLOSE_ON_EXEC = 1
_MOST_REPLACED = 10


class Layers:
    """The overlays of one slot, which are made ahead of time and attached when they are needed.

    An overlay caches what it has looked up, and it looks nothing up until it is attached. So one
    made long before its command still shows the roots as they are when the command starts.
    """

    def __init__(self, plan: wire.Plan, directory: int, lowers: list[list[int]], slot: int) -> None:
        self.slot = slot
        self._plan = plan
        self._directory = directory
        self._lowers = [*lowers]
        self._job_files: int | None = None
        self._stacked: list[bytes] = []
        try:  # noqa: SIM105  # `contextlib` is slow to import.
            os.mkdir(str(slot), dir_fd=directory)
        except FileExistsError:
            pass  # The main process has already made it, to hold the files of jobs.
        self._mounts = {
            root: _make_overlay(directory, slot, index, lower)
            for index, (root, lower) in enumerate(zip(plan.roots, lowers, strict=True))
        }
        self.mounts = [*self._mounts.values()]
        self.devices = [os.fstat(mount).st_dev for mount in self.mounts]

    def add_job_files(self) -> None:
        """Make the folder's overlay again, with the layer that the owner has put in the slot."""
        path, folder = wire.job_files_path(self.slot), self._plan.roots[0]
        self._job_files = os.open(path, linux.DIRECTORY, dir_fd=self._directory)
        self._lowers[0] = [self._job_files, *self._lowers[0]]
        os.close(self._mounts[folder])
        upper, work = wire.upper_path(self.slot, 0), f"{self.slot}/work"
        os.mkdir(work, dir_fd=self._directory)
        self._mounts[folder] = view.overlay(self._directory, upper, work, self._lowers[0])
        self.devices[0] = os.fstat(self._mounts[folder]).st_dev

    def attach(self, only: list[bytes] | None, hidden: list[bytes], frozen: list[bytes]) -> None:
        # In order of path, since one root may lie inside another.
        for root, mount in sorted(self._mounts.items()):
            view.attach(mount, root)
        for path in self._plan.covered:
            view.cover(path)
        if only is not None:
            view.narrow(self._plan.roots[0], only)
            self._stacked.append(self._plan.roots[0])
        for paths, restrict in ((frozen, view.freeze), (hidden, view.forbid)):
            for path in filter(os.path.exists, paths):
                restrict(path)
                if path in self._mounts:
                    self._stacked.append(path)

    def refresh(self) -> None:
        """Show later changes to the roots. Reconfiguring drops every lookup that is not in use."""
        for mount in self._mounts.values():
            context = linux.call("fspick", mount, b"", _CLOSE_ON_EXEC | _PICK_DESCRIPTOR)
            try:
                linux.call("fsconfig", context, _RECONFIGURE, about=b"overlay")
            finally:
                os.close(context)

    def replaced_directories(self) -> list[list[bytes]]:
        """For each root, where the command wrote in a directory that the host has since replaced.

        The overlay still has the directory that it first found, and shows that one's inode number.
        """
        found = []
        for index, mount in enumerate(self._mounts.values()):
            upper = wire.upper_path(self.slot, index).encode()
            found.append(_replaced(self._directory, upper, self._lowers[index], mount))
        return found

    def detach(self) -> None:
        for path in reversed(self._stacked):
            linux.unmount(path)
        for _, mount in sorted(self._mounts.items(), reverse=True):
            linux.unmount(linux.by_descriptor(mount))

    def close(self) -> None:
        for mount in self._mounts.values():
            os.close(mount)
        if self._job_files is not None:
            os.close(self._job_files)


def _replaced(slots: int, upper: bytes, lowers: list[int], mount: int) -> list[bytes]:
    replaced, pending = list[bytes](), [b"."]
    while pending and len(replaced) < _MOST_REPLACED:
        path = pending.pop()
        try:
            now = os.lstat(path, dir_fd=lowers[-1])
            if not stat.S_ISDIR(now.st_mode):
                continue
            directory = os.open(upper + b"/" + path, linux.DIRECTORY, dir_fd=slots)
        except OSError:
            continue
        try:
            own = os.fstat(directory)
            if own.st_dev != now.st_dev:
                break  # Across filesystems, an overlay makes up its directories' numbers.
            known = (now.st_ino, own.st_ino, *_inodes(path, lowers[:-1]))
            if path != b"." and os.lstat(path, dir_fd=mount).st_ino not in known:
                replaced.append(path.removeprefix(b"./"))
            elif own.st_nlink != 2:  # With just two links, it has no subdirectory.
                with os.scandir(directory) as entries:
                    names = [each.name for each in entries if each.is_dir(follow_symlinks=False)]
                pending += [path + b"/" + os.fsencode(name) for name in names]
        except OSError:
            continue
        finally:
            os.close(directory)
    return replaced


def _inodes(path: bytes, layers: list[int]) -> list[int]:
    found = []
    for layer in layers:
        try:
            found.append(os.lstat(path, dir_fd=layer).st_ino)
        except OSError:
            continue
    return found


def _make_overlay(directory: int, slot: int, index: int, lowers: list[int]) -> int:
    upper, work = wire.upper_path(slot, index), f"{slot}/work{index}"
    os.mkdir(upper, dir_fd=directory)
    os.chmod(upper, stat.S_IMODE(os.fstat(lowers[-1]).st_mode), dir_fd=directory)
    os.mkdir(work, dir_fd=directory)
    return view.overlay(directory, upper, work, lowers)
