"""The fake server's side of a scenario."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from moorage.conformance.engine.failures import Failure
from moorage.conformance.engine.probe import Probe
from moorage.conformance.refine.client.adapters import Adapter
from moorage.conformance.refine.package.scenario import Connection, Scenario, Step
from moorage.conformance.refine.samples import framed
from moorage.conformance.refine.wire import STEP_SECONDS, Endpoint, Wire, publish_for

# How the frames that the server sends in a row reach the client.
Delivery = Callable[[Wire, list[bytes]], Awaitable[None]]

_GRACE_SECONDS = 1.0


async def one_by_one(wire: Wire, frames: list[bytes]) -> None:
    for frame in frames:
        wire.write(frame)


async def split(wire: Wire, frames: list[bytes]) -> None:
    for frame in frames:
        await wire.trickle(frame)


async def merged(wire: Wire, frames: list[bytes]) -> None:
    wire.write(b"".join(frames))


def respelled(spell: Callable[[object], str]) -> Delivery:
    async def deliver(wire: Wire, frames: list[bytes]) -> None:
        for frame in frames:
            wire.write(framed(spell(json.loads(frame[4:])).encode()))

    return deliver


@dataclass
class Play:
    probe: Probe
    adapter: Adapter
    root: Path
    scenario: Scenario
    delivery: Delivery = one_by_one
    connection: int = -1  # The last that the client opened.
    commands: int = 0  # How many have arrived.

    async def run(self, endpoint: Endpoint | None = None) -> None:
        endpoint = endpoint or await publish_for(self.probe)
        client = asyncio.create_task(
            self.adapter.play(self.probe, endpoint.descriptor, self.scenario.id, self.root)
        )
        server = asyncio.create_task(self._serve(endpoint, self.scenario.connections))
        try:
            await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
            if client.done():
                client.result()
                await asyncio.wait([server], timeout=_GRACE_SECONDS)
                if not server.done():
                    raise Failure(self.probe.awaited, "an adapter that had ended", "closed")
            elif (
                isinstance(error := server.exception(), Failure) and error.finding.kind == "closed"
            ):
                # Why the adapter is dying says more than its closed socket does.
                await asyncio.wait([client], timeout=_GRACE_SECONDS)
                if client.done():
                    client.result()
            server.result()
            async with self.probe.waiting_for("the adapter to end", STEP_SECONDS):
                await client
        finally:
            client.cancel()
            server.cancel()
            await asyncio.gather(client, server, return_exceptions=True)

    async def must_fail(self, expected: str, endpoint: Endpoint | None = None) -> None:
        try:
            await self.run(endpoint)
        except Failure as failure:
            self.probe.note(failure.cause)
        else:
            self.probe.fail(expected, "success")

    async def _serve(self, endpoint: Endpoint, connections: Sequence[Connection]) -> None:
        for number, connection in enumerate(connections):
            wire = await endpoint.accept(self.probe)
            self.connection = number
            for (direction, closes), group in groupby(
                connection.steps, lambda step: (step.direction, step.close)
            ):
                if direction == "client" and closes:
                    await wire.closes("the client to close")
                elif direction == "client":
                    for step in group:
                        await self._expect(wire, step)
                elif not closes:
                    await self.delivery(wire, [_frame(wire, step) for step in group])
            wire.stream.close()

    async def _expect(self, wire: Wire, step: Step) -> None:
        expected = json.loads(wire.filled(step.message or {}))
        name = expected.get("command", expected).get("type")
        seen = await wire.read(f"the client's {name}")
        self.commands += seen.get("type") == "command"
        if json.dumps(seen, sort_keys=True) != json.dumps(expected, sort_keys=True):
            # The values may be a token or the user's text. The trace has them, cleaned.
            members = sorted(
                key for key in {*seen, *expected} if seen.get(key) != expected.get(key)
            )
            self.probe.fail(
                f"the scenario's {name}", f"a difference in {', '.join(members) or 'a type'}"
            )


def _frame(wire: Wire, step: Step) -> bytes:
    return wire.frame(step.message) if step.message else bytes.fromhex(step.raw_frame_hex or "")
