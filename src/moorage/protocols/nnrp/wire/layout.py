"""Fixed layouts, declared once as annotated fields. Packing and checking follow from those."""

import struct
from collections.abc import Callable, Container, Iterable
from typing import Annotated, ClassVar, Self, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import astuple

from moorage.protocols.nnrp.errors import MalformedError

Bytes = bytes | bytearray | memoryview


class Bits(Struct, frozen=True):
    """Only the bits of `mask` may be set."""

    mask: int


class OneOf(Struct, frozen=True):
    values: Iterable[int]


class Registered(Struct, frozen=True):
    """A code from a registry: one below `count`, or one from the open range that ends the field."""

    count: int
    open_from: int = 0x8000

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int) and not self.count <= value < self.open_from


class ThenReserved(Struct, frozen=True):
    """This many bytes of zero follow the field."""

    size: int


class CountsBody:
    """The packet's body is as long as the sum of the fields that are marked with this."""


U8 = Annotated[int, "B"]
U16 = Annotated[int, "H"]
I16 = Annotated[int, "h"]
U32 = Annotated[int, "I"]
U64 = Annotated[int, "Q"]
BodyBytes = Annotated[U32, CountsBody]


class Field(Struct, frozen=True):
    name: str
    offset: int
    size: int
    is_signed: bool
    mask: int | None
    values: frozenset[int] | None
    counts_body: bool


class Layout(Struct, frozen=True, gc=False):
    """A little-endian structure of fixed size."""

    size: ClassVar[int]
    fields: ClassVar[tuple[Field, ...]]
    body_fields: ClassVar[tuple[str, ...]]
    _format: ClassVar[struct.Struct]
    # The whole structure read as one integer has none of these bits, so one test covers every
    # reserved byte and every unknown flag.
    _forbidden: ClassVar[int]
    _choices: ClassVar[tuple[tuple[int, Container[int]], ...]]

    def encode(self) -> bytes:
        try:
            return self._format.pack(*astuple(self))
        except struct.error as error:
            raise MalformedError(f"A field of {self!r} does not fit: {error}.") from None

    @classmethod
    def decode(cls, data: Bytes) -> Self:
        """Refuses a wrong length, reserved bits and unknown codes. `check` does the rest."""
        if len(data) != cls.size:
            raise MalformedError(f"{cls.__name__} takes {cls.size} bytes, not {len(data)}.")
        if stray := int.from_bytes(data, "little") & cls._forbidden:
            offset = (stray.bit_length() - 1) // 8
            raise MalformedError(f"{cls.__name__} has a reserved bit set in byte {offset}.")
        values = cls._format.unpack(data)
        for index, allowed in cls._choices:
            if values[index] not in allowed:
                name = cls.fields[index].name
                raise MalformedError(f"{cls.__name__}.{name} cannot be {values[index]}.")
        return cls(*values)

    def check(self) -> None:
        """Raise `MalformedError` if the fields contradict each other."""

    def _require(self, condition: object, rule: str) -> None:
        if not condition:
            raise MalformedError(f"{type(self).__name__} {rule}.")


L = TypeVar("L", bound=type[Layout])


def layout(size: int) -> Callable[[L], L]:
    """Compile a layout's annotations. `size` is the published one, which they must add up to."""

    def compile_fields(cls: L) -> L:
        fields: list[Field] = []
        choices: list[tuple[int, Container[int]]] = []
        form, allowed = "<", 0
        for name, annotation in cls.__annotations__.items():
            _, code, *marks = get_args(annotation)
            mask = next((int(mark.mask) for mark in marks if isinstance(mark, Bits)), None)
            choice = next((mark for mark in marks if isinstance(mark, OneOf)), None)
            values = None if choice is None else frozenset(map(int, choice.values))
            if registry := next((mark for mark in marks if isinstance(mark, Registered)), None):
                values = frozenset(range(registry.count))
            if values:
                choices.append((len(fields), registry or values))
            offset, width = struct.calcsize(form), struct.calcsize(f"<{code}")
            counts_body = CountsBody in marks
            fields.append(Field(name, offset, width, code.islower(), mask, values, counts_body))
            allowed |= (256**width - 1 if mask is None else mask) << 8 * offset
            form += code + "x" * sum(mark.size for mark in marks if isinstance(mark, ThenReserved))
        if struct.calcsize(form) != size:
            raise TypeError(f"The fields of {cls.__name__} do not add up to {size} bytes.")
        cls.size, cls.fields, cls._format = size, tuple(fields), struct.Struct(form)
        cls.body_fields = tuple(field.name for field in fields if field.counts_body)
        cls._forbidden = (256**size - 1) & ~allowed
        cls._choices = tuple(choices)
        return cls

    return compile_fields
