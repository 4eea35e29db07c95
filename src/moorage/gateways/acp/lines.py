"""ACP's messages as lines of JSON."""

from collections.abc import AsyncIterator, Callable

import msgspec
from acp import RequestError

from moorage.core.errors import MoorageError
from moorage.gateways.acp.agent import error_of
from moorage.gateways.acp.screening import Json


class LineTransport:
    """For the SDK, whose own transport ends the agent at a huge number or very deep nesting."""

    def __init__(self, lines: AsyncIterator[bytes], write: Callable[[bytes], None]) -> None:
        self._lines = lines
        self._write = write

    async def send(self, message: Json) -> None:
        self._write(encoded(message))

    async def receive(self) -> Json | None:
        async for line in self._lines:
            try:
                if message := decoded(line):
                    return message
            except RequestError as error:
                self._write(refusal({}, error))
        return None

    async def close(self) -> None:
        """The process owns its standard streams."""


def decoded(line: bytes) -> Json:
    """Empty for a blank line."""
    try:
        message = msgspec.json.decode(line.strip() or b"{}", type=Json)
    except msgspec.ValidationError:
        raise RequestError.invalid_request() from None
    except (ValueError, RecursionError):
        raise RequestError.parse_error() from None
    if not isinstance(message.get("method", ""), str):
        raise RequestError.invalid_request()
    return message


def encoded(message: Json) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0"} | message) + b"\n"


def refusal(request: Json, error: RequestError | MoorageError) -> bytes:
    error = error_of(error) if isinstance(error, MoorageError) else error
    return encoded({"id": request.get("id"), "error": error.to_error_obj()})
