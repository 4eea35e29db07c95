"""Noticing that a command's processes are too many or too large.

An ordinary user has no control group to give them, and a limit on address space breaks programs
that only reserve it, as every JavaScript engine does. So they are looked at, many times a second.
"""

import os

INTERVAL = 0.05
_PAGE = os.sysconf("SC_PAGE_SIZE")


def excess(pids: list[bytes], memory: int, processes: int) -> str:
    """`memory`, `processes`, or nothing."""
    if len(pids) > processes:
        return "processes"
    # The quick sum counts a page once for each process that shares it, so it can only acquit.
    if sum(map(_resident, pids)) > memory and sum(map(_proportional, pids)) > memory:
        return "memory"
    return ""


def names(pids: list[bytes]) -> list[bytes]:
    return [name for pid in pids if (name := read(pid, b"comm").rstrip(b"\n"))]


def read(pid: bytes, name: bytes) -> bytes:
    try:
        with open(b"/proc/%s/%s" % (pid, name), "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""  # It has just ended.


def _resident(pid: bytes) -> int:
    fields = read(pid, b"statm").split()
    return int(fields[1]) * _PAGE if fields else 0


def _proportional(pid: bytes) -> int:
    lines = read(pid, b"smaps_rollup").splitlines()
    sizes = [int(line.split()[1]) for line in lines if line.startswith((b"Pss_Anon", b"Pss_Shm"))]
    return 1024 * sum(sizes) if sizes else _resident(pid)
