"""RipDock v1: its messages, and an App that pairs and chats with any Runtime."""

from importlib import import_module
from typing import TYPE_CHECKING

from moorage.core.vault import Vault
from moorage.protocols.ripdock import messages
from moorage.protocols.ripdock.app.updates import (
    BlockAdded,
    Completed,
    Connectivity,
    Failed,
    FileSaved,
    TextAdded,
    Update,
)
from moorage.protocols.ripdock.codec import decode, decode_body, encode
from moorage.protocols.ripdock.errors import RipDockError

if TYPE_CHECKING:
    from moorage.protocols.ripdock.app.client import App
    from moorage.protocols.ripdock.app.pairing import pair
    from moorage.protocols.ripdock.app.profile import Profile, Profiles

__all__ = [
    "App",
    "BlockAdded",
    "Completed",
    "Connectivity",
    "Failed",
    "FileSaved",
    "Profile",
    "Profiles",
    "RipDockError",
    "TextAdded",
    "Update",
    "Vault",
    "decode",
    "decode_body",
    "encode",
    "messages",
    "pair",
]

# These bring the network libraries, which a Runtime does not need.
_LAZY = {"App": "client", "pair": "pairing", "Profile": "profile", "Profiles": "profile"}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.app.{_LAZY[name]}"), name)
