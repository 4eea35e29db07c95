"""Asking for a part of a long list."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

T = TypeVar("T")
Offset = Annotated[int, Meta(ge=0, le=2**31)]


class Paged(Struct, forbid_unknown_fields=True, kw_only=True):
    """With no `limit`, all from `offset` on."""

    offset: Offset = 0
    limit: Annotated[int, Meta(ge=0, le=2**31)] | None = None

    def of(self, items: Sequence[T]) -> list[T]:
        return [*items[self.offset :][: self.limit]]
