"""The system call filter. The supervisor installs it on itself, and commands inherit it."""

import ctypes
import errno

from . import linux

UNWATCHED = 0x6D6F6F72
"""As the unused sixth argument of `renameat2`, lets the supervisor's own renames through.

It is no secret: a command that used it would only go without help in renaming directories.
"""

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x50000
_ARCHITECTURE = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_X32_CALLS = 0x40000000
_AF_VSOCK = 40
_SET_FILTER = 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE = 4, 8, 32


def install() -> int | None:
    """Return the descriptor that hears of renames, or None if an outer sandbox has the only one."""
    # Before Linux 5.19 there is no way to keep signals from interrupting a rename in progress.
    for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
        try:
            return _load(_program(_NOTIFY), flags)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EBUSY):
                raise
    _load(_program(_ALLOW), 0)
    return None


def _program(on_rename: int) -> bytes:
    missing = _FAIL | errno.ENOSYS
    return b"".join(
        [
            _instruction(_LOAD, _ARCHITECTURE_AT),
            _instruction(_IF_EQUAL, _ARCHITECTURE[linux.MACHINE], skip_if_true=1),
            _instruction(_RETURN, missing),
            _instruction(_LOAD, _NUMBER_AT),
            _instruction(_IF_AT_LEAST, _X32_CALLS, skip_if_false=1),
            _instruction(_RETURN, missing),
            _rule("rename", on_rename),
            _rule("renameat", on_rename),
            _argument_rule("renameat2", 5, UNWATCHED, _ALLOW, on_rename),
            # No namespace hides the user's keyrings, or the hypervisor's sockets.
            _rule("add_key", missing),
            _rule("request_key", missing),
            _rule("keyctl", missing),
            _argument_rule("socket", 0, _AF_VSOCK, _FAIL | errno.EAFNOSUPPORT, _ALLOW),
            # A ring does its work without passing this filter.
            _rule("io_uring_setup", missing),
            # Sharing a user with the supervisor is enough to lower its limits.
            _argument_rule("prlimit64", 0, 1, _FAIL | errno.EPERM, _ALLOW),
            _instruction(_RETURN, _ALLOW),
        ]
    )


def _rule(name: str, action: int) -> bytes:
    number = linux.NUMBER[name]
    if number < 0:
        return b""
    return _instruction(_IF_EQUAL, number, skip_if_false=1) + _instruction(_RETURN, action)


def _argument_rule(name: str, index: int, value: int, action: int, otherwise: int) -> bytes:
    return (
        _instruction(_IF_EQUAL, linux.NUMBER[name], skip_if_false=4)
        + _instruction(_LOAD, _ARGUMENTS_AT + 8 * index)
        + _instruction(_IF_EQUAL, value, skip_if_false=1)
        + _instruction(_RETURN, action)
        + _instruction(_RETURN, otherwise)
    )


def _instruction(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return linux.pack((2, code), (1, skip_if_true), (1, skip_if_false), (4, operand))


def _load(program: bytes, flags: int) -> int:
    instructions = ctypes.create_string_buffer(program)
    header = linux.pack((8, len(program) // 8), (8, ctypes.addressof(instructions)))
    return linux.call("seccomp", _SET_FILTER, flags | _SPEC_ALLOW, header)
