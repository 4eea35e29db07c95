"""The interface between the gateway and an outside service."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from moorage.core.model import ToolSpec


class ConnectorTool(Struct, frozen=True):
    """`writes` marks a call that cannot be undone, and so is approved before it is sent."""

    spec: ToolSpec
    writes: bool


class ConnectorReply(Struct, frozen=True):
    ok: bool
    body: bytes
    media_type: str = "application/json"


class Connector(Protocol):
    """Runs outside the sandbox, and is the only holder of its service's credentials."""

    @property
    def name(self) -> str: ...

    async def tools(self) -> Sequence[ConnectorTool]: ...

    async def verify(self) -> None:
        """Prove the credentials with a harmless call, or raise `MoorageError`."""

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ConnectorReply: ...

    async def aclose(self) -> None: ...
