"""Running a contract's suites against their seeded faults."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from moorage.conformance.engine.cases import Case
from moorage.conformance.engine.faults import Fault, Trial
from moorage.conformance.engine.runner import Examination, run, secrets_of, without_secrets
from moorage.conformance.engine.selection import Selection, matches
from moorage.conformance.reports.model import FindingKind, Report
from moorage.conformance.reports.summary import one_line

# Every contract has a fault whose name ends in each of these.
BLANKET_FAULTS = ("silent", "always-close", "accept-everything")


class FaultResult(Struct, frozen=True):
    fault: str
    role: str
    breaks: str
    case: str | None  # The case that caught it, or `None` for a survivor.
    kind: FindingKind | None
    reason: str


class SelfTestResult(Struct, frozen=True):
    faults: int
    caught: int
    passed: bool
    problems: tuple[str, ...]
    results: tuple[FaultResult, ...]


async def self_test(
    *trials: Trial[Any],
    patterns: Sequence[str] = (),
    on_result: Callable[[FaultResult], None] = lambda _: None,
) -> SelfTestResult:
    """Prove that each sound subject passes, and then that each fault is caught as expected.

    With `patterns`, only the faults so named are tried, and only their cases are proved sound.
    """
    problems = list(_flaws(trials))
    results: list[FaultResult] = []
    total = 0
    for trial in trials:
        faults = [fault for fault in trial.faults if not patterns or matches(fault.name, patterns)]
        if not faults:
            continue
        total += len(faults)
        wanted = [pattern for fault in faults for pattern in fault.caught_by] if patterns else []
        async with trial.subject(None) as subject:
            baseline = await run(subject, selection=Selection(patterns=wanted))
        if unsound := list(_unsoundness(baseline)):
            problems += unsound
        else:
            results += await _try_faults(trial, faults, baseline, on_result)
    if not total:
        problems.append("No fault was tried, so the self-test shows nothing.")
    caught = sum(result.case is not None for result in results)
    passed = caught == total and not problems
    return SelfTestResult(total, caught, passed, tuple(problems), tuple(results))


def _flaws(trials: Sequence[Trial[Any]]) -> Iterator[str]:
    for trial in trials:
        for name, uses in Counter(fault.name for fault in trial.faults).items():
            if uses > 1:
                yield f"{uses} faults are named {name}."
        for requirement, uses in Counter(fault.breaks for fault in trial.faults).items():
            if uses > 1:
                yield f"{uses} faults break the same requirement: {requirement}"
    for ending in BLANKET_FAULTS:
        if not any(fault.name.endswith(ending) for trial in trials for fault in trial.faults):
            yield f"No fault is named {ending}."


def _unsoundness(baseline: Report) -> Iterator[str]:
    prefix = f"The {baseline.subjects[0].role} without a fault does not pass."
    for problem in baseline.problems:
        yield f"{prefix} {problem}"
    for case in baseline.cases:
        if case.blocks and case.failure:
            yield f"{prefix} {case.id}: {one_line(case.failure)}"


async def _try_faults(
    trial: Trial[Any],
    faults: list[Fault[Any]],
    baseline: Report,
    on_result: Callable[[FaultResult], None],
) -> list[FaultResult]:
    # A case that also fails the sound subject would catch anything.
    sound = {case.id for case in baseline.cases if case.verdict in ("pass", "warning")}
    slots = asyncio.Semaphore(trial.concurrency)

    async def try_one(fault: Fault[Any]) -> FaultResult:
        async with slots:
            try:
                result = await _try_fault(trial, fault, sound)
            except Exception as error:
                reason = f"the faulty subject did not open or close: {error!r}"
                role = baseline.subjects[0].role
                result = FaultResult(fault.name, role, fault.breaks, None, None, reason)
        on_result(result)
        return result

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(try_one(fault)) for fault in faults]
    return [task.result() for task in tasks]


async def _try_fault(trial: Trial[Any], fault: Fault[Any], sound: set[str]) -> FaultResult:
    async with trial.subject(fault.wrapper) as subject:
        role, secrets = subject.suite.role, secrets_of(subject)
        examination = Examination(subject, Selection(timeout=fault.timeout), secrets)
        candidates: dict[str, Case[Any]] = {
            case.id: case
            for pattern in fault.caught_by
            for case in examination.cases
            if case.id in sound and matches(case.id, [pattern])
        }
        misses = []
        for case in candidates.values():
            result = without_secrets(await examination.judge(case), secrets)
            if result.verdict == "fail" and (failure := result.failure):
                reason = one_line(failure)
                return FaultResult(fault.name, role, fault.breaks, case.id, failure.kind, reason)
            error = f" ({result.failure.seen})" if result.failure else ""
            misses.append(f"{case.id}: {result.verdict}{error}")
    unmatched = f"no case that the sound subject passes matches {' '.join(fault.caught_by)}"
    return FaultResult(fault.name, role, fault.breaks, None, None, "; ".join(misses) or unmatched)
