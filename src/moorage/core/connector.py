"""The interface between the gateway and an outside service."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct, field

from moorage.core.errors import MoorageError


class ConnectorError(MoorageError):
    """A call got no reply. Unless it is a `NotSentError`, the service may have acted on it."""

    code = "connector"


class NotSentError(ConnectorError):
    """The request certainly did not reach the service."""


class RefusedError(NotSentError):
    """A rule forbids the call, so trying again will not help."""

    code = "connector_refused"


class ConnectorTool(Struct, frozen=True):
    """`parameters` is the JSON Schema of an object. A tool that `writes` needs approval."""

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=lambda: {"type": "object"})
    writes: bool = True


class ConnectorReply(Struct, frozen=True):
    """`status` is the HTTP status, if there is one. `problem` says why the reply is not `ok`."""

    body: bytes
    ok: bool = True
    media_type: str = "application/json"
    status: int | None = None
    problem: str = ""


class Connector(Protocol):
    """Runs outside the sandbox, and is the only holder of its service's credentials."""

    async def tools(self) -> Sequence[ConnectorTool]: ...

    def describe(self, tool: str, arguments: Mapping[str, Any]) -> str:
        """Exactly what `call` would send, less the credentials. This is what the user approves."""

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ConnectorReply:
        """Send a write at most once, whatever goes wrong."""

    async def verify(self) -> None:
        """Prove the credentials with a harmless call, or raise `MoorageError`."""

    async def aclose(self) -> None: ...


class Listing(Struct, frozen=True):
    """A connector that the user has added. One that is removed and added again has a new `id`."""

    id: str
    name: str
    description: str
    declaration: dict[str, Any]


class ConnectorLibrary(Protocol):
    """The user's connectors, as they are at each call."""

    def find(self, name: str) -> Listing | None: ...

    async def open(self, name: str) -> Connector:
        """The library keeps it open. Nothing that it returns or raises holds a secret."""

    async def aclose(self) -> None: ...
