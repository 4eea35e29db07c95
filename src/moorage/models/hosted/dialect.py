"""What differs between the APIs, and the adapter that is the same for all of them."""

from collections.abc import AsyncGenerator, Iterator
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec.structs import asdict

from moorage.core.model import ModelEvent, ModelRequest, ToolSpec
from moorage.models.hosted.endpoint import Endpoint

if TYPE_CHECKING:
    from moorage.models.hosted.client import Client

Json = dict[str, Any]
Framing = Literal["sse", "lines"]


def function_tool(tool: ToolSpec) -> Json:
    """As OpenAI and Ollama both take one."""
    return {"type": "function", "function": asdict(tool)}


class ReportedError(Exception):
    """The server sent an error in place of the rest of a reply. The argument is that message."""


class ReplyReader(Protocol):
    """Turns the messages of one streamed reply into events."""

    def feed(self, message: str) -> Iterator[ModelEvent]:
        """Yield what may be shown at once. Calls are held back until the reply is whole."""

    @property
    def complete(self) -> bool:
        """Whether the model has said that it is finished."""

    @property
    def closed(self) -> bool:
        """Whether the server has said that nothing more follows."""

    def conclude(self) -> Iterator[ModelEvent]:
        """Yield the rest of a complete reply, ending with `Finish`."""


class Dialect(Protocol):
    @property
    def framing(self) -> Framing: ...

    def body(self, request: ModelRequest) -> Json: ...

    def reader(self) -> ReplyReader: ...

    def concede(self, complaint: str) -> bool:
        """Stop sending the optional part that a server complains of. False if there is none."""


class HostedModel:
    def __init__(
        self, name: str, endpoint: Endpoint, dialect: Dialect, context_window: int | None = None
    ) -> None:
        self.name = name
        self.context_window = context_window
        self._endpoint = endpoint
        self._dialect = dialect
        self._client: Client | None = None

    def decide(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        if self._client is None:
            from moorage.models.hosted.client import Client  # httpx2 is slow to import.

            self._client = Client(self.name, self._endpoint, self._dialect)
        return self._client.decide(request)

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await client.aclose()
