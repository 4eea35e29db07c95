"""What an App reports as it happens. Text from a Runtime is as it came: escape it to show it."""

from pathlib import Path

from msgspec import Struct

from moorage.protocols.ripdock.errors import RipDockError
from moorage.protocols.ripdock.messages import Block


class TextAdded(Struct, frozen=True, tag="text"):
    conversation: str
    message: str
    text: str


class BlockAdded(Struct, frozen=True, tag="block"):
    conversation: str
    message: str
    block: Block


class Completed(Struct, frozen=True, tag="completed"):
    conversation: str
    message: str


class FileSaved(Struct, frozen=True, tag="file"):
    conversation: str | None
    message: str | None
    path: Path


class Failed(Struct, frozen=True, tag="failed"):
    conversation: str | None
    error: RipDockError


class Connectivity(Struct, frozen=True, tag="connectivity"):
    is_connected: bool


Update = TextAdded | BlockAdded | Completed | FileSaved | Failed | Connectivity
