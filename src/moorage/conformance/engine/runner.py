"""Running suites against their subjects, and giving each case its verdict."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from moorage.conformance.engine.attempt import attempt
from moorage.conformance.engine.cases import Case, Subject
from moorage.conformance.engine.failures import Skipped
from moorage.conformance.engine.probe import Probe
from moorage.conformance.engine.requirements import with_cases
from moorage.conformance.engine.selection import Selection, matches
from moorage.conformance.engine.trace import Secrets
from moorage.conformance.reports.model import (
    EXERCISED,
    CaseResult,
    Finding,
    Judged,
    Report,
    Requirement,
    Verdict,
    count_verdicts,
)
from moorage.conformance.reports.summary import summary
from moorage.core.errors import UsageError
from moorage.core.version import VERSION

OnResult = Callable[[CaseResult, int, int], None]  # The result, how many are done, and of how many.

_SHOWN_CHARACTERS = 2000


class Examination:
    """One subject before its suite."""

    def __init__(self, subject: Subject[Any], selection: Selection, secrets: Secrets) -> None:
        self.subject = subject
        self.version = selection.version_for(subject)
        self.capabilities = selection.capabilities_for(subject)
        self.all_cases = subject.suite.cases_of(self.version)
        if selection.claims is None:
            # A subject states its capabilities once, for every version of the contract.
            known = {name for case in subject.suite.cases for name in case.needs}
            self.capabilities -= known.difference(*(case.needs for case in self.all_cases))
        self.cases = [case for case in self.all_cases if selection.includes(case)]
        self._selection = selection
        self._secrets = secrets
        self._reachable = {
            name
            for case in self.all_cases
            if self.capabilities.issuperset(case.needs) and not self._missing_hooks(case)
            for name in case.needs
        }

    async def run(self, on_result: Callable[[CaseResult], None]) -> list[CaseResult]:
        results: dict[str, CaseResult] = {}

        async def work(queue: Iterator[Case[Any]]) -> None:
            for case in queue:
                results[case.id] = await self.judge(case)
                on_result(results[case.id])

        allowed = self.subject.suite.concurrency
        jobs = min(self._selection.jobs or allowed, allowed)
        for is_alone, batch in itertools.groupby(self.cases, lambda case: case.alone):
            queue, refusal = iter(list(batch)), None
            try:
                async with asyncio.TaskGroup() as workers:
                    for _ in range(1 if is_alone else jobs):
                        workers.create_task(work(queue))
            except* UsageError as group:
                # Raised here, it would be wrapped in a group again before Python 3.11.4.
                refusal = group.exceptions[0]
            if refusal:
                raise UsageError(self._secrets.without_values(str(refusal)))
        return [results[case.id] for case in self.cases]

    async def judge(self, case: Case[Any]) -> CaseResult:
        """The result still holds secrets: pass it through `without_secrets`."""
        if unclaimed := sorted(set(case.needs) - self.capabilities):
            return self._result(case, "not_claimed", reason=f"Needs {', '.join(unclaimed)}.")
        if hooks := ", ".join(self._missing_hooks(case)):
            if stranded := ", ".join(sorted(set(case.needs) - self._reachable)):
                seen = f"no hook {hooks}, and no other case that can run"
                failure = Finding("unexercised", f"a way to exercise {stranded}", seen)
                return self._result(case, "fail", failure=failure, blocks=True)
            return self._result(case, "skipped", reason=f"Needs the hook {hooks}.")

        probe = Probe(self.version, self.capabilities, self._secrets)
        timeout = self._selection.timeout or case.timeout or self.subject.suite.timeout
        began = time.monotonic()
        try:
            finding = await attempt(case, self.subject, probe, timeout)
        except Skipped as why:
            return self._result(case, "skipped", reason=str(why))
        result = self._result(case, "pass", seconds=round(time.monotonic() - began, 3))
        if not finding and not probe.warnings:
            return result
        known = self.subject.suite.requirements
        return replace(
            result,
            requirements=tuple(known[name] for name in case.covers if name in known),
            verdict="warning" if not finding else "error" if finding.kind == "kit" else "fail",
            blocks=finding is not None
            and (case.level == "mandatory" or finding.kind in ("kit", "unexercised")),
            failure=finding,
            warnings=tuple(probe.warnings),
            trace=probe.trace.lines(),
            stderr="\n".join(filter(None, (process.stderr for process in probe.processes))),
        )

    def untestable_claims(self) -> Iterator[str]:
        usable = (case for case in self.all_cases if self.capabilities.issuperset(case.needs))
        for name in sorted(self.capabilities.difference(*(case.needs for case in usable))):
            yield f"The capability {name} is claimed, but with these claims no case exercises it."

    def describe(self) -> Judged:
        claims, clean = self._selection.claims, self._secrets.clean
        return Judged(
            clean((claims and claims.implementation) or self.subject.name),
            self.subject.suite.role,
            self.version,
            tuple(sorted(self.capabilities)),
            {name: clean(value) for name, value in self.subject.details.items()},
        )

    def _missing_hooks(self, case: Case[Any]) -> list[str]:
        return [hook for hook in case.hooks if hook not in self.subject.hooks]

    def _result(self, case: Case[Any], verdict: Verdict, **rest: Any) -> CaseResult:
        return CaseResult(
            id=case.id,
            verdict=verdict,
            level=case.level,
            section=case.section,
            rule=case.rule,
            role=self.subject.suite.role,
            covers=case.covers,
            needs=case.needs,
            **rest,
        )


async def run(
    *subjects: Subject[Any],
    selection: Selection | None = None,
    on_result: OnResult | None = None,
    rerun: Callable[[str], str] | None = None,
) -> Report:
    """Judge the subjects of one contract, one after another, into one report."""
    selection = selection or Selection()
    selection.check_claims(subjects)
    secrets = secrets_of(*subjects)
    examinations = [Examination(subject, selection, secrets) for subject in subjects]
    all_ids = {case.id.lower() for examination in examinations for case in examination.all_cases}
    known = {case_id.lower(): reason for case_id, reason in selection.known_failures.items()}
    total, done = sum(len(each.cases) for each in examinations), itertools.count(1)
    started_at, began = datetime.now(UTC), time.monotonic()

    def announce(result: CaseResult) -> None:
        if on_result:
            on_result(without_secrets(result, secrets), next(done), total)

    def conclude(result: CaseResult) -> CaseResult:
        if rerun and (result.failure or result.warnings):
            result = replace(result, rerun=secrets.without_values(rerun(result.id)))
        if result.verdict == "fail" and (reason := known.get(result.id.lower())) is not None:
            result = replace(result, blocks=False, is_known=True, reason=reason)
        return without_secrets(result, secrets)

    raw = [result for examination in examinations for result in await examination.run(announce)]
    results = tuple(map(conclude, raw))
    problems = [problem for each in examinations for problem in each.untestable_claims()]
    problems += _problems(results, all_ids, selection)
    return Report(
        suite=subjects[0].suite.contract,
        kit=f"moorage {VERSION}",
        started_at=started_at.strftime("%Y-%m-%dT%H:%M:%SZ"),
        seconds=round(time.monotonic() - began, 3),
        passed=not problems and not any(result.blocks for result in results),
        counts=count_verdicts(results),
        subjects=tuple(examination.describe() for examination in examinations),
        problems=tuple(problems),
        cases=results,
        requirements=_requirements(examinations, results),
    )


async def assert_conforms(*subjects: Subject[Any], selection: Selection | None = None) -> Report:
    """`run`, for a test: raises `AssertionError` with the summary unless the run passes."""
    report = await run(*subjects, selection=selection)
    if not report.passed:
        raise AssertionError("\n".join(line for _, line in summary(report)))
    return report


def secrets_of(*subjects: Subject[Any]) -> Secrets:
    secrets = Secrets(name for subject in subjects for name in subject.suite.secret_names)
    for subject in subjects:
        for value in subject.secrets:
            secrets.add(value)
    return secrets


def without_secrets(result: CaseResult, secrets: Secrets) -> CaseResult:
    def clean(finding: Finding) -> Finding:
        expected = secrets.clean(finding.expected, _SHOWN_CHARACTERS)
        return Finding(finding.kind, expected, secrets.clean(finding.seen, _SHOWN_CHARACTERS))

    return replace(
        result,
        failure=clean(result.failure) if result.failure else None,
        warnings=tuple(map(clean, result.warnings)),
        trace=tuple(secrets.clean(line, _SHOWN_CHARACTERS) for line in result.trace),
        stderr=secrets.clean(result.stderr),
    )


def _requirements(
    examinations: Sequence[Examination], results: Sequence[CaseResult]
) -> tuple[Requirement, ...]:
    judged = {result.id for result in results if result.verdict in EXERCISED}
    cases = [case for each in examinations for case in each.cases if case.id in judged]
    suites = [examination.subject.suite for examination in examinations]
    relevant = {
        name: requirement
        for suite in suites
        for name, requirement in suite.requirements.items()
        if requirement.role in (suite.role, "both")
    }
    return with_cases(relevant.values(), cases)


def _problems(
    results: Sequence[CaseResult], all_ids: set[str], selection: Selection
) -> Iterator[str]:
    if not any(result.verdict in EXERCISED for result in results):
        yield "No case judged the subject, so the run shows nothing."
    for pattern in selection.patterns:
        if not any(matches(case_id, [pattern]) for case_id in all_ids):
            yield f"No case matches {pattern}. `moorage conform list` shows the IDs."
    verdicts = {result.id.lower(): result.verdict for result in results}
    for case_id in selection.known_failures:
        verdict = verdicts.get(case_id.lower())
        if case_id.lower() not in all_ids:
            yield f"The known failure {case_id} is stale: there is no such case. Remove it."
        elif verdict in ("pass", "warning"):
            yield f"The known failure {case_id} is stale: it passes now. Remove it."
        elif verdict == "not_claimed":
            yield f"The known failure {case_id} is stale: it is not claimed. Remove it."
