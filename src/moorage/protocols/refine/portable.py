"""The portable JSON profile (section 5), which holds even for members that are then ignored."""

import json
import re
from typing import Any, NoReturn

from moorage.protocols.refine.errors import ProtocolError

MAX_INTEGER = 2**53 - 1

_SURROGATE = re.compile("[\ud800-\udfff]")


def load(data: bytes) -> Any:
    try:
        value = _DECODER.decode(data.decode())
    except UnicodeDecodeError:
        raise ProtocolError("invalid-utf8", "it is not UTF-8") from None
    except ValueError:
        raise ProtocolError("malformed-json", "it is not JSON") from None
    except RecursionError:
        raise ProtocolError("malformed-json", "it is nested too deeply") from None
    if b"null" in data or b"\\u" in data:  # Nothing else decodes to either.
        _refuse_nulls_and_surrogates(value)
    return value


def _refuse_nulls_and_surrogates(root: object) -> None:
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if value is None:
            raise ProtocolError("null-value", "it has a null")
        if isinstance(value, str):
            if not value.isascii() and _SURROGATE.search(value):
                raise ProtocolError("unpaired-surrogate", "a string has half a surrogate pair")
        elif isinstance(value, dict):
            waiting += [*value, *value.values()]
        elif isinstance(value, list):
            waiting += value


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise ProtocolError("duplicate-key", "an object names a member twice")
    return members


def _integer(token: str) -> int:
    if token[0] == "-":
        raise ProtocolError("negative-number-token", "a number has a minus sign")
    if len(token) > 16 or (value := int(token)) > MAX_INTEGER:
        raise ProtocolError("unsafe-number-token", "a number is above 2^53 - 1")
    return value


def _fraction(_: str) -> NoReturn:
    raise ProtocolError("non-integer-number-token", "a number has a fraction or an exponent")


def _constant(token: str) -> NoReturn:
    raise ValueError(token)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_members, parse_int=_integer, parse_float=_fraction, parse_constant=_constant
)
