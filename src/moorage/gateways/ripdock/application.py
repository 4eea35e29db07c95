"""The Runtime's eight routes, as an ASGI application. It has no other."""

import asyncio
import logging
import re
import time
from contextlib import suppress
from typing import Any

from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from moorage.gateways.ripdock import artifacts, pairing
from moorage.gateways.ripdock.channel import Channel
from moorage.gateways.ripdock.connection import serve_app
from moorage.gateways.ripdock.hub import Hub, log
from moorage.gateways.ripdock.uploads import serve_upload
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.codec import decode_body, encode
from moorage.protocols.ripdock.errors import POLICY_VIOLATION, RipDockError

# The cap is above RipDock's own, so that its error event can be sent before the close.
LISTENER_OPTIONS: dict[str, Any] = {
    "ws": "websockets-sansio",
    "ws_max_size": 4 * m.MAX_MESSAGE_BYTES,
    "ws_per_message_deflate": False,
    "ws_ping_timeout": 60,
}

_METHODS = {
    routes.IDENTITY: "GET",
    routes.METADATA: "GET",
    routes.REQUEST: "POST",
    routes.STATUS: "POST",
    routes.ARTIFACT: "GET",
}
_SOCKETS = (routes.APP, routes.PAIR, routes.UPLOAD)
_PATTERNS = {route: compile_path(route)[0] for route in (*_METHODS, *_SOCKETS)}
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; sandbox",
}
_AUTHORITY = re.compile(r"[A-Za-z0-9._:\[\]-]{1,260}")
_BODY_LIMIT = 16_384
_BODY_SECONDS = 30


class Runtime:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        keep_paths_out_of_logs()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A tunnel may or may not have removed the base path.
        path = scope["path"].removeprefix(self._hub.base_path)
        is_socket, route, parts = scope["type"] == "websocket", None, {}
        for candidate in _SOCKETS if is_socket else _METHODS:
            match = _PATTERNS[candidate].fullmatch(path)
            if match := match or _PATTERNS[candidate].fullmatch(scope["path"]):
                route, parts = candidate, match.groupdict()
        if is_socket:
            with suppress(WebSocketDisconnect, OSError):
                await self._socket(WebSocket(scope, receive, send), route, parts)
            return
        try:
            response = await self._respond(Request(scope, receive), route, parts)
        except RipDockError as error:
            status = 429 if error.reason.endswith("rate_limited") else 400
            response = _json(m.Error(error.reason, error.cause), status)
        except (ClientDisconnect, TimeoutError):
            response = Response(status_code=408)
        except Exception:
            log.exception("A request failed")
            response = _json(m.Error("runtime.unavailable", "The Runtime failed."), 500)
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    async def _respond(
        self, request: Request, route: str | None, parts: dict[str, str]
    ) -> Response:
        hub = self._hub
        if route is None:
            return Response(status_code=404)
        if request.method != _METHODS[route]:
            return Response(status_code=405, headers={"Allow": _METHODS[route]})
        match route:
            case routes.IDENTITY:
                return _json(hub.registry.identity)
            case routes.METADATA:
                # RipDock defines no credential for this route, so nobody can show one.
                return _json(m.Error("authorization.denied", "See the pairing status."), 403)
            case routes.ARTIFACT:
                return await artifacts.download(hub, parts["transfer"])
        await self._check_rate(request, route)
        claim = decode_body(await _body(request), m.DeviceIdentity)
        if route == routes.REQUEST:
            await hub.registry.request(claim)
        return _json(await pairing.result_for(hub, claim))

    async def _socket(self, socket: WebSocket, route: str | None, parts: dict[str, str]) -> None:
        if route is None:
            return await socket.close()
        await socket.accept()
        hub, channel = self._hub, Channel(socket)
        try:
            if route == routes.APP:
                await serve_app(hub, channel, self._base_url(socket))
            elif route == routes.PAIR:
                await pairing.serve_code(hub, channel, parts["code"])
            else:
                await serve_upload(hub, channel, parts["transfer"], parts["role"])
        except RipDockError as error:
            await channel.refuse(error)
        except Exception:
            log.exception("A connection failed")
            channel.close(1011)
        finally:
            await channel.finish()

    async def _check_rate(self, caller: HTTPConnection, route: str) -> None:
        """Sockets are not limited by address: behind a tunnel, a stranger shares the Devices'."""
        address = caller.client.host if caller.client else ""
        rate = (await self._hub.registry.limits()).requests
        if not self._hub.throttle.allows(f"{route} {address}", rate, time.monotonic()):
            raise RipDockError("pairing.rate_limited", "Too many requests.", close=POLICY_VIOLATION)

    def _base_url(self, caller: HTTPConnection) -> str:
        """Transfers go the way by which the Device came, which may be a tunnel unknown to us."""
        host = caller.headers.get("host", "")
        authority = host if _AUTHORITY.fullmatch(host) else "localhost"
        return self._hub.public_url or f"https://{authority}{self._hub.base_path}"


async def _body(request: Request) -> bytes:
    body = b""
    async with asyncio.timeout(_BODY_SECONDS):
        async for chunk in request.stream():
            if len(body := body + chunk) > _BODY_LIMIT:
                raise RipDockError("message.too_large", "The body is too large for an identity.")
    return body


def _json(body: m.Model, status: int = 200) -> Response:
    return Response(encode(body), status, media_type="application/json")


def keep_paths_out_of_logs() -> None:
    for name in ("uvicorn.error", "uvicorn.access"):
        logging.getLogger(name).addFilter(_keeps_secrets)


def _keeps_secrets(record: logging.LogRecord) -> bool:
    """Below warnings, uvicorn logs paths and frames. A peer's bad bytes are no error of ours."""
    cause = record.exc_info[1] if record.exc_info else None
    return record.levelno >= logging.WARNING and not isinstance(cause, UnicodeDecodeError)
