"""Sending a request to a declared origin: in limited time, and again only where that is safe."""

import asyncio
import time

import httpx2

from moorage.connectors.auth import AuthenticatingTransport
from moorage.connectors.declaration import Limits
from moorage.connectors.requests import Request
from moorage.connectors.transport import read_whole
from moorage.core.connector import ConnectorError, ConnectorReply, NotSentError, RefusedError
from moorage.core.retry_after import retry_after

_PASSING_STATUSES = (408, 429, 502, 503, 504)
_MOST_REDIRECTS = 5
_FIRST_PAUSE = 0.2


class Service:
    def __init__(self, transport: AuthenticatingTransport, limits: Limits) -> None:
        self._transport = transport
        self._limits = limits

    async def send(self, request: Request, *, writes: bool) -> ConnectorReply:
        """A write is sent just once and just there, since that is what was approved."""
        origin, seconds = self._transport.origin, self._limits.timeout
        try:
            async with asyncio.timeout(seconds):
                if writes:
                    response, body = await self._once(request)
                else:
                    response, body = await self._retrying(request, time.monotonic() + seconds)
        except TimeoutError:
            raise ConnectorError(f"{origin} did not answer within {seconds:g} s.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            reason = str(error).rstrip(".") or type(error).__name__
            raise ConnectorError(f"The exchange with {origin} broke off: {reason}.") from None
        status = response.status_code
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if response.is_success or (writes and status == 303):
            return ConnectorReply(body, True, media_type, status)
        problem = f"{origin} answered HTTP {status}."
        if (pause := retry_after(response.headers)) is not None:
            problem += f" It asks you to wait {pause:.0f} s."
        return ConnectorReply(body, False, media_type, status, problem)

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _retrying(self, request: Request, deadline: float) -> tuple[httpx2.Response, bytes]:
        for attempt in range(self._limits.retries):
            pause = _FIRST_PAUSE * 2**attempt
            try:
                response, body = await self._following(request)
            except RefusedError:
                raise
            except (NotSentError, httpx2.TransportError):
                if time.monotonic() + pause >= deadline:
                    raise
            else:
                if response.status_code == 401 and self._transport.renews_tokens and not attempt:
                    continue
                asked = retry_after(response.headers)
                pause = pause if asked is None else asked
                is_late = time.monotonic() + pause >= deadline
                if is_late or response.status_code not in _PASSING_STATUSES:
                    return response, body
            await asyncio.sleep(pause)
        return await self._following(request)

    async def _following(self, request: Request) -> tuple[httpx2.Response, bytes]:
        """The transport refuses a redirect to another origin, before it adds any credential."""
        for _ in range(_MOST_REDIRECTS + 1):
            response, body = await self._once(request)
            if not response.has_redirect_location:
                return response, body
            url = str(httpx2.URL(request.url).join(response.headers["location"]))
            if response.status_code in (307, 308) or request.method == "HEAD":
                request = Request(request.method, url, request.headers, request.body)
            else:
                request = Request("GET", url, request.headers)
        raise ConnectorError(f"{self._transport.origin} redirected over {_MOST_REDIRECTS} times.")

    async def _once(self, request: Request) -> tuple[httpx2.Response, bytes]:
        headers = {"accept": "application/json, */*;q=0.5", **request.headers}
        message = httpx2.Request(request.method, request.url, headers=headers, content=request.body)
        response = await self._transport.handle_async_request(message)
        return response, await read_whole(response, self._limits.reply_bytes)
