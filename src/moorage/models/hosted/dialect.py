"""What differs between the APIs, and the adapter that is the same for all of them."""

from collections.abc import Iterator
from typing import Any, Literal, Protocol

from msgspec.structs import asdict

from moorage.core.model import ModelEvent, ModelRequest, ToolSpec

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
