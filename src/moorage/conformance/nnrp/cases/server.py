"""What any NNRP server must do with bytes that the upstream scenarios never send."""

from collections.abc import Collection
from contextlib import nullcontext

from moorage.conformance import Case, Probe, Subject, Suite
from moorage.conformance.nnrp.cases import (
    server_bodies,
    server_cache,
    server_endurance,
    server_operations,
    server_packets,
    server_resuming,
    server_sequences,
    server_sessions,
)
from moorage.conformance.nnrp.cases.samples import REQUIREMENTS
from moorage.conformance.nnrp.cases.scenarios import STEERING
from moorage.conformance.nnrp.cases.server_driver import SCRIPTED, WIRE_TARGET
from moorage.conformance.nnrp.documents.wire import WIRE_VERSION, Scenario
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.running import judged
from moorage.conformance.nnrp.wire.steps import Play
from moorage.core.errors import UsageError
from moorage.protocols.nnrp import NnrpError, wire

_STEERING_COVERS = {
    "cancel": ("N71", "N74"),
    "expiry": ("N51", "N75"),
    "cache-miss": ("N37", "N81"),
}


def _steering(scenario: Scenario) -> Case[Place]:
    async def check(place: Place, probe: Probe) -> None:
        result = await judged(scenario, Play(scenario, place, probe).run())
        probe.expect(result.outcome == "passed", "the scenario's frames", result.message)

    covers = _STEERING_COVERS[scenario.feature]
    return Case(
        scenario.id,
        check,
        section="Steering",
        rule=scenario.description,
        covers=covers,
        needs=(WIRE_TARGET,),
    )


SUITE = Suite(
    "nnrp",
    "server",
    [
        *server_sessions.cases,
        *server_resuming.cases,
        *server_packets.cases,
        *server_bodies.cases,
        *server_operations.cases,
        *server_sequences.cases,
        *server_cache.cases,
        *server_endurance.cases,
        *map(_steering, STEERING),
    ],
    versions=[WIRE_VERSION],
    capabilities=[
        WIRE_TARGET,
        SCRIPTED,
        server_bodies.TENSORS,
        server_resuming.RESUME,
        server_cache.CACHE,
        server_cache.OBJECTS,
    ],
    timeout=10,
    closed_errors=(NnrpError,),
    requirements=REQUIREMENTS,
)


def subject(place: Place, capabilities: Collection[str] = ()) -> Subject[Place]:
    address = place.to_dial.address
    if not address.is_encrypted and place.trust:
        raise UsageError(f"{address} cannot take a certificate.")

    # A WebSocket message is always one whole packet.
    hooks = () if address.transport is wire.Transport.WEBSOCKET else ("stream",)
    return Subject(
        SUITE, str(address), lambda _: nullcontext(place), capabilities=capabilities, hooks=hooks
    )
