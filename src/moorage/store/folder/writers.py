"""Finding out whether another program has a file open for writing, and which program."""

import os
import sys
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from moorage.core.file_lease import lease_says_open
from moorage.core.text import inert_line
from moorage.store.tree import Tree


class Writer(NamedTuple):
    pid: int
    program: str
    appends: bool
    """Whether each of its writes goes to the file's end."""

    def __str__(self) -> str:
        return f"{inert_line(self.program)} (process {self.pid})"


class Writers:
    """One look at what is open. It reads the list of processes at most once."""

    def has_any(self, tree: Tree, path: bytes) -> bool:
        try:
            with tree.open_file(path) as descriptor:
                answer = lease_says_open(descriptor)
        except PermissionError:
            answer = None
        if answer is False:
            return False
        status = tree.lstat(path)
        if status and self.of(status):
            return True
        # NFS and SMB refuse a lease for reasons of their own, and then refuse every one.
        return bool(answer and status and _grants_leases(tree, path))

    def of(self, status: os.stat_result) -> list[Writer]:
        """Those that this user may see."""
        return self._by_file.get((status.st_dev, status.st_ino), [])

    @cached_property
    def _by_file(self) -> dict[tuple[int, int], list[Writer]]:
        return _from_proc() if sys.platform == "linux" else _from_lsof()


def _grants_leases(tree: Tree, path: bytes) -> bool:
    device = os.fstat(tree.locate(path)[0]).st_dev
    mark = b" %d:%d " % (os.major(device), os.minor(device))
    with open("/proc/self/mountinfo", "rb") as mounts:
        kinds = [line.partition(b" - ")[2] for line in mounts if mark in line]
    return not any(kind.startswith((b"nfs", b"cifs", b"smb")) for kind in kinds)


def _from_proc() -> dict[tuple[int, int], list[Writer]]:
    found: dict[tuple[int, int], list[Writer]] = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    # The link's own mode says how the file was opened.
                    if os.lstat(link := f"/proc/{pid}/fd/{number}").st_mode & 0o200:
                        status = os.stat(link)
                        found[status.st_dev, status.st_ino].append(_writer(pid, number))
    return found


def _writer(pid: str, number: str) -> Writer:
    with open(f"/proc/{pid}/fdinfo/{number}", "rb") as info:
        flags = int(info.read().partition(b"flags:")[2].split()[0], 8)
    with open(f"/proc/{pid}/comm", "rb") as name:
        return Writer(int(pid), os.fsdecode(name.read().strip()), bool(flags & os.O_APPEND))


def _from_lsof() -> dict[tuple[int, int], list[Writer]]:
    """Each line of its output is a letter that names a field, and then the field."""
    import subprocess

    found: dict[tuple[int, int], list[Writer]] = defaultdict(list)
    fields: dict[str, str] = {}
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["lsof", "-nPw", "-F", "pcfaDi"]
        listing = subprocess.run(
            command, env={"PATH": "/usr/sbin:/usr/bin"}, capture_output=True, timeout=30
        )
        for line in listing.stdout.decode(errors="replace").splitlines():
            fields[line[:1]] = line[1:]
            if line.startswith("i") and fields.get("a") in ("w", "u") and "D" in fields:
                writer = Writer(int(fields["p"]), fields["c"], appends=False)
                found[int(fields["D"], 16), int(fields["i"])].append(writer)
    return found
