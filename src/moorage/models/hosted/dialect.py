"""What differs between the APIs, and the adapter that is the same for all of them."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Protocol

from msgspec.structs import asdict

from moorage.core.model import ModelEvent, ModelRequest, ToolSpec

Json = dict[str, Any]
Framing = Literal["sse", "lines"]


def function_tool(tool: ToolSpec) -> Json:
    """As OpenAI and Ollama both take one."""
    return {"type": "function", "function": asdict(tool)}


class ReportedError(Exception):
    """The server sent an error in place of the rest of a reply. The argument is that message."""


class Concession(NamedTuple):
    """A change to later requests. It has a `notice` if the user loses something by it."""

    notice: str = ""


def effort_refused(chosen: str | None) -> Concession:
    notice = f"The model refused reasoning_effort '{chosen}', so it uses its own default."
    return Concession(notice if chosen else "")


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

    @property
    def began_call(self) -> bool: ...

    @property
    def cache_writes(self) -> int:
        """How many input tokens were put in a cache. Known once `conclude` yields the usage."""

    def conclude(self) -> Iterator[ModelEvent]:
        """Yield the rest of a complete reply, ending with `Finish`."""


class Dialect(Protocol):
    @property
    def framing(self) -> Framing: ...

    def body(self, request: ModelRequest) -> Json: ...

    def reader(self) -> ReplyReader: ...

    def concede(self, complaint: str) -> Concession | None:
        """Stop sending the optional part that a server complains of, if there is one."""
