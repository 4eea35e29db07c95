"""What any NNRP client must do. Given a URL, it submits requests at once in one session."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace

import msgspec

from moorage.conformance import Case, Failure, Probe, Subject, Suite
from moorage.conformance.nnrp.cases import (
    client_bodies,
    client_flow,
    client_packets,
    client_sequences,
    client_sessions,
)
from moorage.conformance.nnrp.cases.client_driver import TASK_VARIABLE, Running, Stage, Start, Task
from moorage.conformance.nnrp.cases.samples import REQUIREMENTS
from moorage.conformance.nnrp.documents.wire import WIRE_VERSION
from moorage.protocols.nnrp import NnrpError


def _blaming_the_right_rule(case: Case[Stage]) -> Case[Stage]:
    async def check(stage: Stage, probe: Probe) -> None:
        try:
            await case.check(stage, probe)
        except Failure:
            await stage.skip_if_credit_is_ignored()
            raise

    return replace(case, check=check)


SUITE = Suite(
    "nnrp",
    "client",
    [
        _blaming_the_right_rule(case)
        for each in (client_sessions, client_flow, client_packets, client_sequences, client_bodies)
        for case in each.cases
    ],
    versions=[WIRE_VERSION],
    capabilities=[client_packets.ALL_CONTROLS],
    timeout=20,
    concurrency=4,
    closed_errors=(NnrpError,),
    requirements=REQUIREMENTS,
)


def program(command: Sequence[str]) -> Start:
    async def start(url: str, task: Task, probe: Probe) -> Running:
        variables = {TASK_VARIABLE: msgspec.json.encode(task).decode()}
        process = await probe.spawn([*command, url], env=variables)
        return Running(process.read_line, process.stop)

    return start


def subject(name: str, start: Start, capabilities: Collection[str] = ()) -> Subject[Stage]:
    return Subject(
        SUITE, name, lambda probe: nullcontext(Stage(start, probe)), capabilities=capabilities
    )
