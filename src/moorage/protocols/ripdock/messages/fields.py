"""What every message is built from. Patterns end in `\\Z`, since `$` would let a newline by."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

MAX_MESSAGE_BYTES = 1 << 20
MAX_CHUNK_BYTES = 1 << 20
MAX_FILE_BYTES = 10 << 20

_DAY_AND_TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}"
NOT_BLANK = r"[^\s\ufeff]"

Text = Annotated[str, Meta(min_length=1)]
Key = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:-]+\Z")]
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Uuid = Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\Z")]
Timestamp = Annotated[str, Meta(pattern=_DAY_AND_TIME + r"(\.[0-9]+)?Z\Z")]
Cursor = Annotated[str, Meta(pattern=_DAY_AND_TIME + r"(\.[0-9]{1,9})?Z\Z")]
Count = Annotated[int, Meta(ge=0)]
Role = Literal["user", "assistant"]


class Model(Struct, frozen=True, omit_defaults=True):
    """A closed JSON object. `None` is an absent member: only `nullable` ones may be null."""

    nullable: ClassVar[tuple[str, ...]] = ()


class Message(Model, frozen=True):
    """An event. The codec adds and checks `type` and `protocol_version`."""

    type: ClassVar[str]


def require_distinct(items: Sequence[object] | None) -> None:
    if items and len(set(items)) < len(items):
        raise ValueError("A list repeats an item")
