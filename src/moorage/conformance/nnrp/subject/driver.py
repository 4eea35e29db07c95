"""Moorage's host-route driver. Its evidence is what `connect` and `serve` report."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from moorage.conformance.nnrp.documents import routes as documents
from moorage.conformance.nnrp.documents.base import Refused, read, require, schema_url, write
from moorage.conformance.nnrp.documents.wire import (
    WIRE_VERSION,
    Scenario,
    Terminal,
    WireResult,
    WireResults,
)
from moorage.conformance.nnrp.subject.target import PROVIDERS, answer
from moorage.conformance.nnrp.wire import endpoints
from moorage.conformance.nnrp.wire.hosts import DriverCall
from moorage.core.errors import MoorageError
from moorage.protocols import nnrp
from moorage.protocols.nnrp.raw import open_channel
from moorage.protocols.nnrp.routes import assess
from moorage.protocols.nnrp.wire import MessageType, Transport

_Outcome = tuple[Terminal, documents.RouteEvidence]


async def drive(call: DriverCall) -> None:
    scenario = read(call.scenario, Scenario)
    try:
        terminal, evidence = await _Host(call, scenario).run()
        result = WireResult(scenario.id, "passed", terminal, route_evidence=evidence)
    except MoorageError as error:
        result = WireResult(scenario.id, "failed", "error", message=str(error))
    schema = schema_url("wire-conformance-case-results")
    names = (WIRE_VERSION, call.suite_version, call.target_name)
    write(call.output, WireResults(*names, [result], schema=schema))


class _Host:
    def __init__(self, call: DriverCall, scenario: Scenario) -> None:
        fixture, resolved = scenario.host_route, read(call.resolved_scenario, Scenario).host_route
        if fixture is None or resolved is None:
            raise Refused(f"{scenario.id} has no `host_route`.")
        require(fixture.platform == "native", "Moorage does not run in a browser.")
        self._call, self._id, self._fixture = call, scenario.id, fixture
        self._given = {_transport(route): route for route in fixture.routes}
        self._routes = {_transport(route): self._route(route) for route in resolved.routes}

    async def run(self) -> _Outcome:
        return await (self._connect() if self._fixture.role == "client" else self._serve())

    def _route(self, given: documents.HostRoute) -> nnrp.Route:
        require(given.security.mode != "mutual_tls", "Moorage has no client certificates.")
        url, injected = endpoints.url_of(given.transport, given.locator), given.injected_failures
        if "route_unresolved" in injected:
            url = "unresolved"
        has_tls = given.security.mode != "plain" and "security_incompatible" not in injected
        place = endpoints.secured(
            url, endpoints.load_identity(self._call.artifacts) if has_tls else None
        )
        tls = place.trust if self._fixture.role == "client" else place.identity
        provider = nnrp.Provider(given.provider_id, given.key in {each.key for each in PROVIDERS})
        return nnrp.Route(url, tls, _transport(given), provider)

    @property
    def _arguments(self) -> list[nnrp.Route | str]:
        return [self._fixture.application_endpoint, *self._routes.values()]

    async def _connect(self) -> _Outcome:
        try:
            client = await nnrp.connect(*self._arguments)
        except nnrp.NoRouteError as error:
            return "error", self._evidence(error.candidates)
        async with client, await client.open_session() as session:
            return "success", self._evidence(client.candidates, accepted=[session.transport])

    async def _serve(self) -> _Outcome:
        opened: asyncio.Queue[nnrp.ServerSession] = asyncio.Queue()
        with ExitStack() as obstacles:
            for transport in self._injected("bind_failure"):
                self._obstruct(transport, obstacles)
            try:
                server = await nnrp.serve(answer, *self._arguments, on_session=opened.put_nowait)
            except nnrp.ListenError:
                if not self._injected("bind_failure"):
                    raise
                return "error", await self._after_rollback()
        async with server:
            bound = {each.address.transport: each for each in server.listeners}
            self._announce({transport: str(each.address) for transport, each in bound.items()})
            for transport in self._injected("terminal_listener_failure"):
                bound[transport].close()
                with suppress(nnrp.ListenError):
                    await server.wait_closed()
                listeners = [
                    self._listener(t, "failed" if t is transport else "closed", str(each.address))
                    for t, each in bound.items()
                ]
                is_closed = all(each.closed.is_set() for each in server.listeners)
                lost = self._given[transport].provider_id
                return "error", self._evidence(
                    server.candidates, listeners, is_closed=is_closed, lost=lost
                )
            sessions = [await opened.get() for _ in bound]
            for session in sessions:
                with suppress(nnrp.NnrpError):  # No PONG is ever noticed, so this awaits the end.
                    await session.next_control(MessageType.PONG)
            accepted = [session.transport for session in sessions]
            listeners = [
                self._listener(t, "accepted" if t in accepted else "opened", str(each.address))
                for t, each in bound.items()
            ]
            return "success", self._evidence(server.candidates, listeners, accepted)

    def _injected(self, failure: documents.Injection) -> list[Transport]:
        return [t for t, route in self._given.items() if failure in route.injected_failures]

    def _obstruct(self, transport: Transport, obstacles: ExitStack) -> None:
        """Take the route's address first, so that binding it really fails."""
        route = self._routes[transport]
        if transport is Transport.IPC:
            url = f"{route.url}/missing/socket"
        else:
            kind = socket.SOCK_DGRAM if transport is Transport.QUIC else socket.SOCK_STREAM
            taken = obstacles.enter_context(socket.socket(type=kind))
            taken.bind(("127.0.0.1", route.address.port))
            url = f"{route.address.scheme}://127.0.0.1:{taken.getsockname()[1]}"
        self._routes[transport] = nnrp.Route(url, route.tls, transport, route.provider)

    async def _after_rollback(self) -> documents.RouteEvidence:
        failed, is_closed = self._injected("bind_failure"), True
        for transport, route in self._routes.items():
            if transport not in failed and (route.address.port or route.address.scheme == "unix"):
                with suppress(nnrp.ConnectionClosedError):
                    (await open_channel(route.url, timeout=1)).abort()
                    is_closed = False
        listeners = [
            self._listener(t, "failed" if t in failed else "rolled_back") for t in self._given
        ]
        candidates = assess(self._arguments)
        return self._evidence(candidates, listeners, is_rolled_back=is_closed, is_closed=is_closed)

    def _announce(self, urls: dict[Transport, str]) -> None:
        listeners = [
            documents.ReadyListener(*self._given[transport].key, endpoints.locator_of(url))
            for transport, url in urls.items()
        ]
        schema = schema_url("wire-host-route-ready")
        write(
            self._call.ready_output,
            documents.Readiness(WIRE_VERSION, self._id, listeners, schema=schema),
        )

    def _listener(
        self, transport: Transport, state: documents.ListenerState, url: str | None = None
    ) -> documents.ListenerEvidence:
        given, locator = self._given[transport], url and endpoints.locator_of(url)
        return documents.ListenerEvidence(*given.key, given.locator, state, locator)

    def _evidence(
        self,
        candidates: Sequence[nnrp.Candidate],
        listeners: Sequence[documents.ListenerEvidence] = (),
        accepted: Sequence[Transport] = (),
        *,
        is_rolled_back: bool = False,
        is_closed: bool = False,
        lost: str | None = None,
    ) -> documents.RouteEvidence:
        given = self._given
        return documents.RouteEvidence(
            self._fixture.application_endpoint,
            [
                documents.CandidateEvidence(
                    *given[each.transport].key,
                    given[each.transport].locator,
                    each.is_resolved,
                    each.is_security_satisfied,
                    each.rank == 0,
                    each.rejection.value if each.rejection else None,
                )
                for each in candidates
            ],
            list(listeners),
            [documents.SessionEvidence(*given[t].key, given[t].transport) for t in accepted],
            is_rolled_back,
            is_closed,
            lost,
        )


def _transport(route: documents.HostRoute) -> Transport:
    return Transport[route.transport.upper()]
