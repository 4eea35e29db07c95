"""Writing and loading seccomp filters."""

import ctypes
import errno

from . import linux

ALLOW, NOTIFY, FAIL = 0x7FFF0000, 0x7FC00000, 0x50000
MISSING = FAIL | errno.ENOSYS
NEW_LISTENER, WAIT_KILLABLE = 8, 32
RECEIVE, SEND, IS_WAITING = 0xC0502100, 0xC0182101, 0x40082102

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ARCHITECTURE = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_X32_CALLS = 0x40000000
_SET_FILTER, _SPEC_ALLOW = 1, 4


def program(*rules: bytes) -> bytes:
    """Allows whatever the rules do not decide, apart from calls that no sandbox may make."""
    return b"".join(
        [
            _instruction(_LOAD, _ARCHITECTURE_AT),
            _instruction(_IF_EQUAL, _ARCHITECTURE[linux.MACHINE], skip_if_true=1),
            answer(MISSING),
            _instruction(_LOAD, _NUMBER_AT),
            _instruction(_IF_AT_LEAST, _X32_CALLS, skip_if_false=1),
            answer(MISSING),
            *rules,
            # Nothing else hides the user's keyrings.
            *(rule(name, MISSING) for name in ("add_key", "request_key", "keyctl")),
            # A ring does its work without passing this filter.
            rule("io_uring_setup", MISSING),
            answer(ALLOW),
        ]
    )


def rule(name: str, otherwise: int, *cases: bytes) -> bytes:
    """Decide one call: by the first of the `cases` that holds, or else as `otherwise`."""
    if (number := linux.NUMBER[name]) < 0:
        return b""
    body = b"".join([*cases, answer(otherwise)])
    return _instruction(_IF_EQUAL, number, skip_if_false=len(body) // 8) + body


def case(index: int, value: int, then: bytes, mask: int = 0xFFFFFFFF) -> bytes:
    """Do `then` if the low half of an argument, under a mask, has a value."""
    test = _instruction(_LOAD, _ARGUMENTS_AT + 8 * index) + _instruction(_AND, mask)
    return test + _instruction(_IF_EQUAL, value, skip_if_false=len(then) // 8) + then


def answer(action: int) -> bytes:
    return _instruction(_RETURN, action)


def _instruction(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return linux.pack((2, code), (1, skip_if_true), (1, skip_if_false), (4, operand))


def load(program: bytes, flags: int) -> int:
    instructions = ctypes.create_string_buffer(program)
    header = linux.pack((8, len(program) // 8), (8, ctypes.addressof(instructions)))
    return linux.call("seccomp", _SET_FILTER, flags | _SPEC_ALLOW, header)
