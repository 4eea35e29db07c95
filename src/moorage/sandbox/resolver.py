"""The sandbox's name server. It gives every name a stand-in address, and looks none up.

So a lookup sends nothing out. The gateway decides when that address is connected to.
The format is that of RFC 1035, section 4.
"""

import socket
import struct
from collections.abc import Callable

from moorage.core.hosts import parse_host

_HEADER = struct.Struct(">HHHHHH")
_IS_RESPONSE, _OPCODE, _RECURSION_DESIRED, _AUTHORITATIVE_AND_RECURSIVE = (
    0x8000,
    0x7800,
    0x100,
    0x480,
)
_NO_SUCH_NAME = 3
_ADDRESS = _INTERNET = 1
_THE_QUESTIONS_NAME = 0xC000 | _HEADER.size
_SECONDS = 60


def answer(query: bytes, address_for: Callable[[str], str]) -> bytes | None:
    """`None` for what is not one ordinary question."""
    try:
        number, flags, questions, *_ = _HEADER.unpack_from(query)
        labels, end = [], _HEADER.size
        while length := query[end]:
            labels.append(query[end + 1 : (end := end + 1 + length)])
        kind, _ = struct.unpack_from(">HH", query, end + 1)
    except (struct.error, IndexError):
        return None
    if flags & (_IS_RESPONSE | _OPCODE) or questions != 1:
        return None
    flags = flags & _RECURSION_DESIRED | _IS_RESPONSE | _AUTHORITATIVE_AND_RECURSIVE
    name, record = b".".join(labels).decode("latin-1").lower(), b""
    if not _can_exist(name):
        flags |= _NO_SUCH_NAME
    elif kind == _ADDRESS:
        is_own = name == socket.gethostname().lower() or f".{name}".endswith(".localhost")
        record = struct.pack(">HHHIH", _THE_QUESTIONS_NAME, _ADDRESS, _INTERNET, _SECONDS, 4)
        record += socket.inet_aton("127.0.0.1" if is_own else address_for(name))
    return (
        _HEADER.pack(number, flags, 1, bool(record), 0, 0) + query[_HEADER.size : end + 5] + record
    )


def _can_exist(name: str) -> bool:
    try:
        return (
            parse_host(name).name == name
            and not name.endswith((".invalid", ".arpa"))
            and "*" not in name
        )
    except ValueError:
        return False
