"""What is shown of a path that could not be merged."""

from msgspec import Struct


class Sides(Struct, frozen=True):
    """What the folder has and what the change has, from `line` of the folder's file on.

    With no `line`, they describe the whole path in words.
    """

    line: int | None
    current: str
    incoming: str


class FileConflict(Struct, frozen=True):
    """`reason` follows the path in a sentence. `sides` has the first few overlaps."""

    path: str
    reason: str
    sides: tuple[Sides, ...] = ()
