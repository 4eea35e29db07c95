"""One decision over HTTP: send, retry while that is safe, and read the stream."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import httpx2
import msgspec

from moorage.core.errors import ModelError
from moorage.core.http_client import http_client
from moorage.core.model import Finish, ModelEvent, ModelRequest, TextPiece, Usage
from moorage.core.text import byte_size, inert_line
from moorage.models.hosted.adapter import Route
from moorage.models.hosted.dialect import ReplyReader, ReportedError
from moorage.models.hosted.failures import (
    ConcededError,
    Refusal,
    TransientError,
    cut_at_limit,
    cut_short,
)
from moorage.models.hosted.retries import Retrier
from moorage.models.prices import PriceEntry

_NAMES_RESPONSES = re.compile(r"v1\\?/responses|responses api", re.IGNORECASE)
REPLY_LIMIT = 256_000_000
_ERROR_BODY_LIMIT = 64_000
_MEDIA_TYPES = {
    "sse": ("text/event-stream",),
    "lines": ("application/x-ndjson", "application/json"),
}


class Client:
    def __init__(
        self, name: str, route: Route, prices: PriceEntry, alternative: Route | None
    ) -> None:
        self._name = name
        self._endpoint, self._dialect = route
        self._alternative = alternative
        self._prices = prices
        self.stated_window: int | None = None
        self.decide = Retrier(self._attempt).decide
        headers = {"content-type": "application/json", **self._endpoint.headers}
        # A redirect would carry the key to another host.
        self._http = http_client(headers, self._endpoint.timeout, follow_redirects=False)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _attempt(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        reader, has_text = self._dialect.reader(), False
        try:
            async with aclosing(self._read(request, reader)) as events:
                async for event in events:
                    has_text |= isinstance(event, TextPiece)
                    if isinstance(event, Usage):
                        event = self._prices.priced(event, reader.cache_writes)
                    is_useless = event == Finish("length") and (reader.began_call or not has_text)
                    if is_useless and request.can_restart:
                        raise cut_at_limit()
                    yield event
        except ReportedError as error:
            raise self._explained(Refusal(200, str(error))) from None
        except (msgspec.DecodeError, RecursionError, httpx2.SSEError, httpx2.DecodingError):
            raise self._not_an_api("a stream that Moorage cannot read") from None

    async def _read(
        self, request: ModelRequest, reader: ReplyReader
    ) -> AsyncGenerator[ModelEvent, None]:
        async with aclosing(await self._open(request)) as response:
            try:
                async with aclosing(self._messages(response)) as messages:
                    async for message in messages:
                        for event in reader.feed(message):
                            yield event
                        if reader.closed:
                            break
            except httpx2.TimeoutException:
                if not reader.complete:
                    raise self._stalled() from None
            except httpx2.SSEError:
                raise
            except httpx2.TransportError:
                pass  # Whether anything was lost is judged below, as for a stream that just ends.
        if not reader.complete:
            raise cut_short(self._endpoint)
        for event in reader.conclude():
            yield event

    async def _open(self, request: ModelRequest) -> httpx2.Response:
        """Return a response that is about to stream a reply, or raise."""
        dialect = self._dialect
        response = await self._send(msgspec.json.encode(dialect.body(request)))
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if response.is_success and media_type in _MEDIA_TYPES[dialect.framing]:
            return response
        body = await _start_of_body(response)
        if response.is_success and not body.replace(" ", "").startswith('{"error"'):
            raise self._not_an_api(f"{inert_line(media_type) or 'a reply'}, not a stream")
        can_switch = self._alternative and dialect is not self._alternative.dialect
        if (
            self._alternative
            and can_switch
            and response.is_client_error
            and _NAMES_RESPONSES.search(body)
        ):
            self._endpoint, self._dialect = self._alternative
            raise ConcededError("")
        if response.status_code in (400, 422) and (concession := dialect.concede(body)):
            raise ConcededError(concession.notice)
        raise self._explained(Refusal(response.status_code, body, response.headers))

    def _explained(self, refusal: Refusal) -> ModelError:
        self.stated_window = refusal.context_window or self.stated_window
        return refusal.explain(self._name, self._endpoint)

    async def _send(self, body: bytes) -> httpx2.Response:
        endpoint = self._endpoint
        try:
            outgoing = self._http.build_request("POST", endpoint.url, content=body)
            return await self._http.send(outgoing, stream=True)
        except httpx2.ReadTimeout:
            raise self._stalled() from None
        except (httpx2.InvalidURL, UnicodeError):
            raise ModelError(f"{endpoint.url_variable} is not a URL.", "Correct it.") from None
        except httpx2.TransportError as error:
            reason = inert_line(endpoint.redact(str(error))).rstrip(".") or "no answer"
            raise TransientError(
                f"Could not reach {endpoint.origin}: {reason}.",
                f"Check that the server is running, your network, and {endpoint.url_variable}.",
                retries=2,
            ) from None

    async def _messages(self, response: httpx2.Response) -> AsyncGenerator[str, None]:
        if self._dialect.framing == "sse":
            source = (event.data async for event in httpx2.EventSource(response, REPLY_LIMIT))
        else:
            source = _lines(response)
        size = 0
        async with aclosing(source):
            while True:
                # The socket's timeout is not enough: comments keep a stalled stream alive.
                try:
                    async with asyncio.timeout(self._endpoint.timeout):
                        message = await anext(source, None)
                except TimeoutError:
                    raise httpx2.ReadTimeout("") from None
                if message is None:
                    return
                # Both, since a reply may be compressed, or may be mostly comments.
                _check_size(max(size := size + len(message), response.num_bytes_downloaded))
                if message.strip():
                    yield message

    def _stalled(self) -> ModelError:
        return ModelError(
            f"{self._endpoint.origin} sent nothing for {self._endpoint.timeout:g} seconds.",
            "Try again, or raise MOORAGE_MODEL_TIMEOUT for a slow model.",
        )

    def _not_an_api(self, what: str) -> ModelError:
        return ModelError(
            f"{self._endpoint.origin} answered with {what}.",
            f"Check that {self._endpoint.url_variable} is the address of the API itself.",
        )


def _check_size(size: int) -> None:
    if size > REPLY_LIMIT:
        raise ModelError(f"The model's reply is over {byte_size(REPLY_LIMIT)}.", "Try again.")


async def _lines(response: httpx2.Response) -> AsyncGenerator[str, None]:
    """Split at line feeds alone; `aiter_lines` also splits at characters that JSON may hold."""
    pending: list[str] = []
    size = 0
    async for text in response.aiter_text():
        _check_size(size := size + len(text))
        *ends, unfinished = text.split("\n")
        for end in ends:
            yield "".join([*pending, end])
            pending.clear()
        pending.append(unfinished)
    if (last := "".join(pending)).rstrip().endswith("}"):
        yield last


async def _start_of_body(response: httpx2.Response) -> str:
    body = b""
    async with aclosing(response):
        with suppress(httpx2.RequestError):
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) >= _ERROR_BODY_LIMIT:
                    break
    return body[:_ERROR_BODY_LIMIT].decode(errors="replace")
