"""Many forms of one message, each with one member changed, and whether its schema allows that.

They are worked out from the message's type, so no member, limit or listed value is left out. The
project's tests hold each verdict against the upstream schemas.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import inspect

from moorage.conformance.ripdock.frames import Json, event, without
from moorage.protocols.ripdock import RipDockError, decode, decode_body
from moorage.protocols.ripdock import messages as m

_FRACTIONS = ("", ".1", ".123456789", ".1234567890")
_PATTERNED = (
    "k",
    "Az09_.:-",
    "z_9".ljust(64, "a"),
    "/Az09_.:-",
    "012389",
    "0123456789abcdef" * 4,
    "01234567-89ab-cdef-ABCD-EF0123456789",
    "Az09_-".ljust(43, "A"),
    "Az09_-".ljust(86, "A"),
    *(f"2026-09-19T09:19:59{fraction}Z" for fraction in _FRACTIONS),
)


class Variation(NamedTuple):
    change: str
    frame: Json
    is_valid: bool


def variations(shape: type[m.Model], origin: str, **fixed: Any) -> list[Variation]:
    """The first has every optional member. `fixed` members are changed only to invalid values.

    Each valid URL leads to `origin`, which is an HTTPS URL, so that nothing else is contacted.
    """
    urls = (f"{origin}/kit-file", f"{origin.replace('https', 'wss', 1)}/kit-file")
    found = []
    for change, members in _Values(urls).of_members(inspect.type_info(shape), fixed):
        frame = event(shape.type, **members) if issubclass(shape, m.Message) else members
        is_valid = _is_valid(frame, shape)
        if not is_valid or all(members.get(name) == fixed[name] for name in fixed):
            found.append(Variation(change.removeprefix(".") or "nothing", frame, is_valid))
    return found


def _is_valid(frame: Json, shape: type[m.Model]) -> bool:
    text = json.dumps(frame)
    try:
        decode(text) if issubclass(shape, m.Message) else decode_body(text, shape)
    except RipDockError:
        return False
    return True


_Changes = Iterator[tuple[str, Any]]
"""Values of one type, each after a description of how it differs from the first, which is valid."""


class _Values:
    def __init__(self, urls: tuple[str, ...]) -> None:
        self._patterned = (*_PATTERNED, *urls)

    def of_members(self, info: inspect.Type, fixed: Json) -> _Changes:
        assert isinstance(info, inspect.StructType)
        tried = {field.encode_name: [*self._of(field.type)] for field in info.fields}
        whole = {name: values[0][1] for name, values in tried.items()} | fixed
        yield "", whole
        yield ".kit_extra = 1", whole | {"kit_extra": 1}
        for name, (_, *others) in tried.items():
            yield f".{name} absent", without(whole, name)
            for change, value in (*others, (" = null", None)):
                yield f".{name}{change}", whole | {name: value}

    def _of(self, info: inspect.Type) -> _Changes:
        match info:
            case inspect.UnionType():
                for each in info.types:
                    yield from () if isinstance(each, inspect.NoneType) else self._of(each)
            case inspect.StructType():
                yield from self.of_members(info, {})
                yield " = []", []
            case inspect.VarTupleType():
                items = [*self._of(info.item_type)]
                yield from ((f"[0]{change}", [item]) for change, item in items)
                for count in (0, 2, *_edges(info.max_length)):
                    yield f" with {count} equal items", [items[0][1]] * count
                yield " = {}", {}
            case inspect.DictType():
                keys, values = [*self._of(info.key_type)], [*self._of(info.value_type)]
                yield from ((f".*{change}", {keys[0][1]: value}) for change, value in values)
                for change, key in keys[1:]:
                    if isinstance(key, str):
                        yield f" with a key{change}", {key: values[0][1]}
                yield from ((" = {}", {}), (" = []", []))
            case _:
                scalars = {json.dumps(each): each for each in self._scalars(info)}
                yield from ((f" = {text[:80]}", each) for text, each in scalars.items())

    def _scalars(self, info: inspect.Type) -> list[Any]:
        match info:
            case inspect.LiteralType(values=(int(value),)):
                return [value, value - 1, value + 1, str(value)]
            case inspect.LiteralType():
                return [*info.values, "kit-unknown", 7]
            case inspect.BoolType():
                return [True, False, 1, "true"]
            case inspect.IntType(ge=int(least)):
                return [least, least - 1, *_edges(info.le), least + 0.5, str(least), True]
            case inspect.StrType():
                return [*self._texts(info), "", 7]
        return [1.5, 0]

    def _texts(self, info: inspect.StrType) -> list[str]:
        longest = ["😀" * length for length in _edges(info.max_length)]
        if info.pattern is None:
            least = info.min_length or 1
            return ["k" * least, "k" * (least - 1), "é 😀".ljust(least), *longest]
        fitting = [text for text in self._patterned if re.search(info.pattern, text)]
        first, last = fitting[0], fitting[-1]
        near = (f"!{first}", f"{first}!", first.upper(), last[:-1], last + last[-1], " ")
        return [*fitting[:4], *near, *longest]


def _edges(limit: int | None) -> tuple[int, ...]:
    return () if limit is None else (limit, limit + 1)
