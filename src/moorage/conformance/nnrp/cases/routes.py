"""Host-route cases for a driver, on TCP and Unix sockets."""

from contextlib import nullcontext

from moorage.conformance import Case, Probe, Subject, Suite
from moorage.conformance.nnrp.cases.samples import REQUIREMENTS
from moorage.conformance.nnrp.cases.scenarios import ROUTES
from moorage.conformance.nnrp.documents.base import Refused
from moorage.conformance.nnrp.documents.routes import HostProvider
from moorage.conformance.nnrp.documents.wire import WIRE_VERSION, Scenario
from moorage.conformance.nnrp.wire.hosts import Driver, HostPlay, prepare_call
from moorage.conformance.nnrp.wire.running import judged
from moorage.protocols.nnrp import NnrpError

_COVERS = {
    "around-a-bad-route": "N83",
    "one-of-two": "N84",
    "secure-only": "N85",
    "every-listener": "N86",
    "rollback": "N87",
    "lost-listener": "N88",
}


def _case(scenario: Scenario) -> Case[Driver]:
    assert scenario.host_route is not None
    providers = [HostProvider(*route.key, True, [], []) for route in scenario.host_route.routes]

    async def check(driver: Driver, probe: Probe) -> None:
        call = prepare_call(probe.scratch(), "0.1.0", "driver")
        try:
            result = await judged(
                scenario, HostPlay(scenario, driver, call, probe).run(), providers
            )
        except Refused as error:
            probe.fail("a valid report", str(error))
        probe.expect(result.outcome == "passed", "sound evidence", result.message or result.outcome)

    return Case(
        scenario.id,
        check,
        section="Host routes",
        rule=scenario.description,
        covers=(_COVERS[scenario.id.rpartition(".")[2]],),
    )


SUITE = Suite(
    "nnrp",
    "driver",
    [*map(_case, ROUTES)],
    versions=[WIRE_VERSION],
    closed_errors=(NnrpError,),
    requirements=REQUIREMENTS,
)


def subject(name: str, driver: Driver) -> Subject[Driver]:
    return Subject(SUITE, name, lambda _: nullcontext(driver))
