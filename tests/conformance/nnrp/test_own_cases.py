"""The kit's own cases and faults, which need nothing of the makers'."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from moorage.cli.commands.conform import nnrp as commands
from moorage.conformance import Probe, Selection, assert_conforms, run, self_test
from moorage.conformance.nnrp.cases import client, server, wire_faults
from moorage.conformance.nnrp.cases.scenarios import STEERING
from moorage.conformance.nnrp.documents.base import Refused
from moorage.conformance.nnrp.documents.baseline import AdapterPlan, ProtocolCase
from moorage.conformance.nnrp.documents.wire import Expectation, Step
from moorage.conformance.nnrp.subject import adapter, target
from moorage.conformance.nnrp.wire.endpoints import free_url, secured, throwaway_identity
from moorage.conformance.nnrp.wire.running import judged
from moorage.conformance.nnrp.wire.steps import Play, check_steps
from moorage.protocols import nnrp
from moorage.protocols.nnrp.wire import MessageType
from tests.support.nnrp_runner import NNRP, succeeds

TRANSPORTS = ("tcp", "ipc", "websocket", "quic")
LONG = ["*.sizes", "*.stop.*", "*.sustained"]
# The cases whose outcome can depend on the transport: framing, sizes, flow, and each kind of end.
CARRIED = [
    *("*.session", "*.probe", "*.header.magic", "*.framing.*", "*.length.*", "*.identity.many"),
    *("*.credit.overrun", "*.stream.order", "*.pressure.session", "*.close.*", "*.resume.valid"),
]


@pytest.fixture
async def probe():
    probe = Probe()
    async with probe.cleanup:
        yield probe


async def serving(probe, transport):
    is_secure = transport != "ipc"
    identity = throwaway_identity() if is_secure else None
    place = secured(free_url(transport, is_secure, probe.scratch()), identity)
    listening = await probe.cleanup.enter_async_context(
        await nnrp.serve(target.answer, place.to_bind)
    )
    return place._replace(url=listening.urls[0]), listening


@pytest.mark.parametrize(
    ("transport", "selection"),
    [
        ("ipc", Selection(excluded=LONG)),
        pytest.param("tcp", Selection(patterns=[*LONG, *CARRIED]), marks=pytest.mark.slow),
        pytest.param("websocket", Selection(patterns=CARRIED), marks=pytest.mark.slow),
        pytest.param("quic", Selection(patterns=CARRIED), marks=pytest.mark.slow),
    ],
    ids=["ipc", "tcp", "websocket", "quic"],
)
@pytest.mark.slow
async def test_moorage_passes_the_server_cases(probe, transport, selection):
    place, _ = await serving(probe, transport)
    subject = server.subject(place, server.SUITE.capabilities)
    report = await assert_conforms(subject, selection=selection)
    assert [case.id for case in report.cases if case.failure or case.warnings] == []


@pytest.mark.slow
async def test_moorage_passes_the_client_cases():
    async with wire_faults.TRIALS[1].subject(None) as subject:
        report = await run(subject)
    assert [(case.id, case.failure) for case in report.cases if case.verdict != "pass"] == []


@pytest.mark.slow
async def test_a_server_that_grants_other_credit_than_was_asked_for_passes():
    generous = wire_faults._changing(MessageType.SESSION_OPEN_ACK, granted_operation_credit=2)
    async with wire_faults.TRIALS[0].subject(generous) as subject:
        await assert_conforms(subject, selection=Selection(patterns=["server.credit.*"]))


@pytest.mark.parametrize("fault", ["client-oldest-first", "any-pair"])
async def test_ids_that_are_mixed_up_are_caught(fault):
    result = await self_test(*commands.trials(), patterns=[fault])
    assert (result.caught, result.problems) == (1, ())


async def test_a_client_that_reports_nothing_is_judged_on_the_rest():
    silent = ["sh", "-c", 'exec "$@" >/dev/null', "sh", *NNRP, "subject", "client"]
    selection = Selection(patterns=["client.order", "client.results.reversed"])
    report = await assert_conforms(
        client.subject("silent", client.program(silent)), selection=selection
    )
    assert [case.verdict for case in report.cases] == ["pass", "skipped"]


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("mode", ["suite_as_client", "suite_as_proxy"])
async def test_a_new_scenario_needs_no_code(probe, transport, mode):
    names = ("REQUEST", "BUDGET_UPDATE", "ABORT", "RESULT_DROP_REASON")
    steps = [
        Step("forward", "REQUEST"),
        Step("inject", "BUDGET_UPDATE", {"token_budget": 9}),
        Step("inject", "ABORT"),
    ]
    expect = Expectation("cancelled", names, (*names, "TRACE_CONTEXT"))
    scenario = replace(STEERING[0], mode=mode, transport=transport, steps=steps, expect=expect)
    place, _ = await serving(probe, transport)
    result = await judged(scenario, Play(scenario, place, probe).run())
    assert result.outcome == "passed", result.message
    assert result.observed_frames[1].payload["token_budget"] == 9


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_the_suite_serves_where_the_target_did(probe, transport):
    names = ("REQUEST", "PROGRESS")
    scenario = replace(
        STEERING[0],
        mode="suite_as_server",
        transport=transport,
        steps=[Step("send", "PROGRESS", {"percent_x100": 7})],
        expect=Expectation("success", names, names),
    )
    place, listening = await serving(probe, transport)
    playing = asyncio.create_task(judged(scenario, Play(scenario, place, probe).run()))
    await listening.aclose()
    await target.call_suite(place)
    assert (await playing).outcome == "passed"


@pytest.mark.parametrize(
    "step", [Step("dance", "CANCEL"), Step("send", "WAVE"), Step("send", "DEADLINE")]
)
def test_a_step_that_says_too_little_is_refused(step):
    with pytest.raises(Refused):
        check_steps(replace(STEERING[0], steps=[step]))


async def adapt(version, *names, **parameters):
    cases = [ProtocolCase(name, "L0", "mandatory", "", [], "", parameters) for name in names]
    return (await adapter.run_adapter(AdapterPlan(version, "1", "moorage", None, cases))).results


async def test_every_check_of_the_adapter_passes():
    results = await adapt("nnrp-1-preview4", *adapter.CHECKS)
    assert [each for each in results if each.outcome != "pass"] == []


async def test_the_adapter_reads_its_parameters_and_invents_no_pass():
    names = ("l0.header.fixed_shape.golden", "l9.later")
    results = await adapt("nnrp-1-preview4", *names, header_hex="00" * 40)
    assert [each.outcome for each in results] == ["error", "skip"]


@pytest.mark.slow
@pytest.mark.parametrize(("command", "program"), [("client", "client"), ("routes", "driver")])
def test_programs_as_subjects(command, program):
    few = ("--case", "client.results.*", "--case", "client.resume") * (command == "client")
    report = json.loads(succeeds(command, "--json", *few, "--", *NNRP, "subject", program))
    assert {case["verdict"] for case in report["cases"]} == {"pass"}
