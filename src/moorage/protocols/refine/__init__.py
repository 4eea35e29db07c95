"""A client for the Refine Integration Protocol 1.0.

`Client` serves an editor, which implements `Host`. `Session` is one bare connection, whose commands
and events are in `messages`.
"""

from typing import TYPE_CHECKING

from moorage.core.lazy import lazy_names
from moorage.protocols.refine import messages
from moorage.protocols.refine.coordinates import Coordinates
from moorage.protocols.refine.errors import (
    FaultError,
    ProtocolError,
    RefineError,
    RejectedError,
    UnreachableError,
    UnsafeEndpointError,
)
from moorage.protocols.refine.host import ApplyRefusedError, Change, Host, TextBuffer
from moorage.protocols.refine.messages import Identity
from moorage.protocols.refine.presentation import Presentation, Suggestion
from moorage.protocols.refine.values import (
    ApplyOutcome,
    Attention,
    Edit,
    Intent,
    Range,
    Selection,
    Snapshot,
    Source,
)

if TYPE_CHECKING:
    from moorage.protocols.refine.client import Client
    from moorage.protocols.refine.session import Session
else:  # These two bring in asyncio, which the codec does without.
    __getattr__ = lazy_names(__name__, {"client": ["Client"], "session": ["Session"]})

__all__ = [
    "ApplyOutcome",
    "ApplyRefusedError",
    "Attention",
    "Change",
    "Client",
    "Coordinates",
    "Edit",
    "FaultError",
    "Host",
    "Identity",
    "Intent",
    "Presentation",
    "ProtocolError",
    "Range",
    "RefineError",
    "RejectedError",
    "Selection",
    "Session",
    "Snapshot",
    "Source",
    "Suggestion",
    "TextBuffer",
    "UnreachableError",
    "UnsafeEndpointError",
    "messages",
]
