"""What an operator's tools ask of a node: whether it lives and is ready, and its metrics."""

import asyncio
import logging
import time
from collections.abc import Callable

import msgspec
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moorage.core.errors import MoorageError, StoreError
from moorage.core.tasks import shielded
from moorage.gateways.api.gate import Gate
from moorage.gateways.api.operations import NOTED, require
from moorage.gateways.api.problems import Problem, response_for

_CHECK_SECONDS = 1.0  # Anyone may ask, so the answer is shared for this long.

_log = logging.getLogger("moorage.requests")


class Monitor:
    """Answers its three routes, and measures whatever it passes on to `app`.

    `check` blocks, and raises `StoreError` if the node cannot work.
    """

    def __init__(self, gate: Gate, check: Callable[[], None], app: ASGIApp | None = None) -> None:
        self.metrics = CollectorRegistry()
        self.is_draining = False
        self._gate = gate
        self._check = check
        self._app = app
        self._checking: asyncio.Task[bool] | None = None
        self._checked_at = 0.0
        ProcessCollector(registry=self.metrics)
        self._requests = Counter(
            "moorage_requests",
            "API requests.",
            ["method", "route", "status"],
            registry=self.metrics,
        )
        self._seconds = Histogram(
            "moorage_request_seconds", "Until the reply begins.", ["route"], registry=self.metrics
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if request.method in ("GET", "HEAD") and (response := await self._own(request)):
            response.headers["Cache-Control"] = "no-store"
            await response(scope, receive, send)
        elif self._app:
            await self._app(scope, receive, self._measuring(scope, send))
        else:
            problem = Problem(404, "not_found", "There are only /healthz, /readyz and /metrics.")
            await response_for(problem)(scope, receive, send)

    async def _own(self, request: Request) -> Response | None:
        """Probes come by address, not by name, so these skip the check of the host."""
        match request.scope["path"]:
            case "/healthz":
                return _status(200, "alive")
            case "/readyz" if self.is_draining:
                return _status(503, "draining")
            case "/readyz":
                return _status(200, "ready") if await self._is_ready() else _status(503, "unready")
            case "/metrics":
                try:
                    require(await self._gate.caller(request), "monitor")
                except (Problem, MoorageError) as error:
                    return response_for(error)
                text = await asyncio.to_thread(generate_latest, self.metrics)
                return Response(text, media_type=CONTENT_TYPE_LATEST)
        return None

    async def _is_ready(self) -> bool:
        is_old = time.monotonic() - self._checked_at > _CHECK_SECONDS
        if self._checking is None or (self._checking.done() and is_old):
            self._checking = asyncio.create_task(self._passes())
        return await shielded(self._checking)

    async def _passes(self) -> bool:
        try:
            await asyncio.to_thread(self._check)
        except StoreError as error:
            _log.warning("Not ready: %s", error)
            return False
        finally:
            self._checked_at = time.monotonic()
        return True

    def _measuring(self, scope: Scope, send: Send) -> Send:
        began = time.monotonic()
        # Only what the API itself notes is recorded, since a path or a query can hold anything.
        noted = scope[NOTED] = {}

        async def measured(message: Message) -> None:
            if message["type"] == "http.response.start":
                seconds, status = time.monotonic() - began, message["status"]
                method, route = noted.get("method", "other"), noted.get("route", "other")
                self._requests.labels(method, route, status).inc()
                self._seconds.labels(route).observe(seconds)
                fields = {**noted, "status": status, "seconds": round(seconds, 4)}
                _log.info("Answered a request", extra={"fields": fields})
            await send(message)

        return measured


def _status(code: int, word: str) -> Response:
    return Response(msgspec.json.encode({"status": word}), code, media_type="application/json")
