"""The system calls that the standard library lacks."""

import ctypes
import os

from .numbers import MACHINE as MACHINE
from .numbers import NUMBER as NUMBER

AT_FDCWD = -100
O_PATH = 0o10000000  # A Python that was built against old headers lacks it in `os`.
DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

# Both mount(2) and mount_setattr(2) give these flags these values.
READ_ONLY, NO_SETUID, NO_DEVICES, NO_EXEC = 1, 2, 4, 8
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_AT_RECURSIVE = 0x8000
_DETACH = 2
_CLOSE_ON_EXEC = 1

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long
_syscall.argtypes = [ctypes.c_long] + [ctypes.c_void_p] * 6


def call(name: str, *arguments: object, about: bytes | None = None) -> int:
    result: int = _syscall(NUMBER[name], *arguments, *(0,) * (6 - len(arguments)))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}", about and os.fsdecode(about))
    return result


def pack(*fields: tuple[int, int]) -> bytes:
    """A C structure, from each field's size and value. Both machines are little-endian."""
    return b"".join([value.to_bytes(size, "little") for size, value in fields])


# A Python that was built against old headers, as conda-forge's is, has neither of these in `os`.
def open_process(pid: int) -> int:
    return call("pidfd_open", pid, 0)


def memory_file(name: bytes) -> int:
    return call("memfd_create", name, _CLOSE_ON_EXEC)


def by_descriptor(fd: int) -> bytes:
    return b"/proc/self/fd/%d" % fd


def mount(filesystem: bytes, target: bytes, flags: int, options: bytes = b"") -> None:
    call("mount", filesystem, target, filesystem, flags, options, about=target)


def bind(source: bytes, target: bytes, restrictions: int) -> None:
    call("mount", source, target, None, _BIND | _RECURSIVE, about=source)
    restrict(target, restrictions, recursive=True)


def restrict(target: bytes, flags: int, *, recursive: bool = False) -> None:
    attributes = pack((8, flags), (24, 0))
    scope = _AT_RECURSIVE if recursive else 0
    call("mount_setattr", AT_FDCWD, target, scope, attributes, len(attributes), about=target)


def unmount(target: bytes) -> None:
    call("umount2", target, _DETACH, about=target)


def stop_mount_propagation() -> None:
    call("mount", None, b"/", None, _RECURSIVE | _PRIVATE)


def write_memory(pid: int, address: int, data: bytes) -> None:
    source = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0
    here, there = (pack((8, start), (8, len(data))) for start in (source, address))
    call("process_vm_writev", pid, here, 1, there, 1)


def read_memory(pid: int, address: int, size: int) -> bytes:
    """As much of it as is mapped."""
    buffer = ctypes.create_string_buffer(size)
    here, there = (pack((8, start), (8, size)) for start in (ctypes.addressof(buffer), address))
    count = call("process_vm_readv", pid, here, 1, there, 1)
    return buffer.raw[:count]


def write_file(path: bytes, data: bytes, mode: int = 0o644) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT, mode)
    try:
        os.write(fd, data)
    finally:
        os.close(fd)


def read_file(path: bytes) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()
