"""The rules of NNRP/1 for both roles, with no socket and no clock, to drive from any I/O."""

from moorage.protocols.nnrp.state import events
from moorage.protocols.nnrp.state.admission import Admission
from moorage.protocols.nnrp.state.cache import Cache, CacheEntry, CacheKey
from moorage.protocols.nnrp.state.capabilities import CAPABILITIES, decode_tokens, encode_tokens
from moorage.protocols.nnrp.state.client import ClientMachine
from moorage.protocols.nnrp.state.credit import Window
from moorage.protocols.nnrp.state.lifecycle import OperationRecord, SessionRecord
from moorage.protocols.nnrp.state.objects import ObjectTable, SharedObject
from moorage.protocols.nnrp.state.schemas import SchemaRegistry
from moorage.protocols.nnrp.state.server import ServerMachine

__all__ = [
    "CAPABILITIES",
    "Admission",
    "Cache",
    "CacheEntry",
    "CacheKey",
    "ClientMachine",
    "ObjectTable",
    "OperationRecord",
    "SchemaRegistry",
    "ServerMachine",
    "SessionRecord",
    "SharedObject",
    "Window",
    "decode_tokens",
    "encode_tokens",
    "events",
]
