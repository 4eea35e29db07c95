"""Playing a host-route scenario: a driver uses the routes, and the suite is at their far ends."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from moorage.conformance.engine.failures import Failure
from moorage.conformance.engine.probe import Probe
from moorage.conformance.nnrp.documents.base import read, require, require_same, within, write
from moorage.conformance.nnrp.documents.routes import HostFixture, HostRoute, Readiness
from moorage.conformance.nnrp.documents.wire import WIRE_VERSION, Scenario, WireResult, WireResults
from moorage.conformance.nnrp.wire import endpoints
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.peer import Peer
from moorage.protocols.nnrp import Address, ConnectionClosedError, NnrpError
from moorage.protocols.nnrp.raw import Channel, ChannelListener, listen_for_channels, open_channel
from moorage.protocols.nnrp.wire import MessageType

# A target may put its driver beside its manifest, under this name.
DRIVER_FILE = "host-route-driver"


class DriverCall(NamedTuple):
    """Each member is also the flag that a driver's program gets it by."""

    scenario: Path
    resolved_scenario: Path
    output: Path
    ready_output: Path
    artifacts: Path
    suite_version: str
    target_name: str


Driver = Callable[[DriverCall, Probe], Awaitable[None]]


def program_driver(command: Sequence[str]) -> Driver:
    async def drive(call: DriverCall, probe: Probe) -> None:
        flags = (
            (f"--{name.replace('_', '-')}", str(value)) for name, value in call._asdict().items()
        )
        process = await probe.spawn([*command, *(word for flag in flags for word in flag)])
        try:
            status, _ = await process.finish()
        finally:
            write(call.artifacts / "target.stderr.log", process.stderr.encode())
        if status:
            last_words = process.stderr.strip()[-500:]
            raise Failure("the driver to succeed", f"{process.ending}. {last_words}", "crash")

    return drive


def prepare_call(folder: Path, suite_version: str, target_name: str) -> DriverCall:
    shutil.rmtree(
        folder, ignore_errors=True
    )  # An earlier run's report must not pass for a new one.
    names = ("scenario", "resolved-scenario", "target-result", "target-ready")
    scenario, resolved, output, ready = (folder / f"{name}.json" for name in names)
    return DriverCall(scenario, resolved, output, ready, folder, suite_version, target_name)


class HostPlay:
    def __init__(self, scenario: Scenario, driver: Driver, call: DriverCall, probe: Probe) -> None:
        assert scenario.host_route is not None
        self._scenario, self._driver, self._call, self._probe = scenario, driver, call, probe
        self._fixture: HostFixture = scenario.host_route
        self._sessions: list[str] = []  # The provider of each session that the suite saw itself.
        write(call.scenario, scenario)
        is_plain = all(route.security.mode == "plain" for route in self._fixture.routes)
        self._identity = None if is_plain else endpoints.save_identity(call.artifacts)

    async def run(self) -> WireResult:
        result = await (
            self._judge_client if self._fixture.role == "client" else self._judge_server
        )()
        if result.outcome == "passed":
            reported = result.route_evidence.accepted_sessions if result.route_evidence else []
            claimed = sorted(each.provider_id for each in reported)
            self._probe.equal(claimed, sorted(self._sessions), "the providers of its sessions")
        return result

    async def _judge_client(self) -> WireResult:
        urls = []
        for route in self._fixture.routes:
            # A route that must be rejected listens too, so that a fallback to it is seen.
            listener = await listen_for_channels(self._place(route, self._free_url(route)).to_bind)
            await self._probe.cleanup.enter_async_context(listener)
            self._in_background(self._accept_all(route, listener))
            urls.append(listener.urls[0])
        await self._start(urls)
        return self._read_result()

    async def _judge_server(self) -> WireResult:
        urls = [self._free_url(route) for route in self._fixture.routes]
        driving = self._start(urls)
        if self._scenario.expect.terminal == "success":
            self._probe.awaited = "the driver to report its listeners"
            while not (self._call.ready_output.exists() or driving.done()):
                await asyncio.sleep(0.01)
            if self._call.ready_output.exists():
                for route, url in zip(self._fixture.routes, self._bound_urls(), strict=True):
                    await self._visit(route, url)
            await driving
            return self._read_result()
        await driving
        result = self._read_result()
        urls = self._bound_urls() if self._call.ready_output.exists() else urls
        for route, url in zip(self._fixture.routes, urls, strict=True):
            if result.outcome == "passed" and not route.injected_failures:
                await self._require_closed(route, url)
        return result

    def _start(self, urls: Sequence[str]) -> asyncio.Future[None]:
        routes = [
            replace(route, locator=endpoints.locator_of(url))
            for route, url in zip(self._fixture.routes, urls, strict=True)
        ]
        resolved = replace(self._scenario, host_route=replace(self._fixture, routes=routes))
        write(self._call.resolved_scenario, resolved)
        self._probe.awaited = "the driver to finish"
        return self._in_background(self._driver(self._call, self._probe))

    async def _accept_all(self, route: HostRoute, listener: ChannelListener) -> None:
        while True:
            self._in_background(self._accept(route, await listener.accept()))

    async def _accept(self, route: HostRoute, channel: Channel) -> None:
        peer = Peer(channel, self._probe)
        with suppress(NnrpError, Failure):  # A route that loses the probing is just hung up on.
            await peer.send(await peer.await_hello())
            opened = await peer.await_opening()
            self._sessions.append(route.provider_id)
            await peer.send(opened)
            await peer.confirm_close(await peer.expect(MessageType.SESSION_CLOSE))

    async def _visit(self, route: HostRoute, url: str) -> None:
        peer = Peer(await open_channel(self._place(route, url).to_dial), self._probe)
        await peer.open_session()
        self._sessions.append(route.provider_id)
        # A driver may hang up as soon as it has its evidence, and on QUIC may do so unheard.
        with suppress(ConnectionClosedError, TimeoutError):
            await asyncio.wait_for(peer.close_session(), 2)
        await peer.channel.aclose()
        self._probe.awaited = "the driver to finish"

    async def _require_closed(self, route: HostRoute, url: str) -> None:
        address = Address.parse(url)
        if address.port or address.scheme == "unix":
            with suppress(ConnectionClosedError):
                (await open_channel(self._place(route, url).to_dial, timeout=1)).abort()
                self._probe.fail(
                    f"the listener of {route.provider_id} to be closed", "a connection"
                )

    def _bound_urls(self) -> list[str]:
        ready = read(self._call.ready_output, Readiness)
        bound = {each.key: each.bound_endpoint for each in ready.listeners}
        keys = [route.key for route in self._fixture.routes]
        with within(self._call.ready_output):
            expected = Readiness(WIRE_VERSION, self._scenario.id, [])
            require_same(expected, ready, "protocol_version", "scenario_id")
            is_one_each = sorted(each.key for each in ready.listeners) == sorted(keys)
            require(is_one_each, "`$.listeners` must have one entry for each route.")
        return [endpoints.url_of(key[0], bound[key]) for key in keys]

    def _read_result(self) -> WireResult:
        call = self._call
        report = read(call.output, WireResults)
        with within(call.output):
            expected = WireResults(WIRE_VERSION, call.suite_version, call.target_name, [])
            require_same(expected, report, "protocol_version", "suite_version", "target_name")
            is_sole = [each.id for each in report.results] == [self._scenario.id]
            require(is_sole, f"`$.results` must hold {self._scenario.id} alone.")
        return report.results[0]

    def _free_url(self, route: HostRoute) -> str:
        is_secure = route.security.mode != "plain"
        return endpoints.free_url(route.transport, is_secure, self._probe.scratch())

    def _place(self, route: HostRoute, url: str) -> Place:
        return endpoints.secured(url, None if route.security.mode == "plain" else self._identity)

    def _in_background(self, work: Awaitable[None]) -> asyncio.Future[None]:
        task = asyncio.ensure_future(work)

        async def stop() -> None:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

        self._probe.cleanup.push_async_callback(stop)
        return task
