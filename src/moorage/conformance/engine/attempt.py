"""Running one case once, and telling apart the ways in which it can go wrong."""

import asyncio
import traceback
from typing import Any

from moorage.conformance.engine.cases import Case, Subject
from moorage.conformance.engine.failures import Failure, Skipped, SubjectUnusable
from moorage.conformance.engine.probe import Probe
from moorage.conformance.reports.model import Finding
from moorage.core.errors import UsageError

_UNWIND_SECONDS = 10.0


async def attempt(
    case: Case[Any], subject: Subject[Any], probe: Probe, timeout: float
) -> Finding | None:
    async def exercise() -> None:
        try:
            driver = await probe.cleanup.enter_async_context(subject.open(probe))
        except UsageError as error:
            raise SubjectUnusable(error.cause, error.remedy) from None
        await case.check(driver, probe)

    running = asyncio.create_task(exercise())
    alarm = asyncio.create_task(probe.alarms.get())
    try:
        await asyncio.wait([running, alarm], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if running.done():
            finding = _finding_of(running, subject, probe)
        elif alarm.done():
            finding = alarm.result().finding
        else:
            finding = Finding("hang", probe.awaited, f"nothing within {timeout:g} s")
        finding = await _blame_process(finding, probe)
    finally:
        alarm.cancel()
        await _end(running)
        closing = asyncio.create_task(probe.cleanup.aclose())
        await asyncio.wait([closing], timeout=_UNWIND_SECONDS)
        has_closed = closing.done()
        await _end(closing)
    if finding is None and not has_closed:
        return Finding("hang", "the subject to close", f"nothing within {_UNWIND_SECONDS:g} s")
    return finding or _finding_of(closing, subject, probe)


async def _end(task: asyncio.Task[None]) -> None:
    if task.cancel():
        await asyncio.wait([task], timeout=_UNWIND_SECONDS)
    if task.done() and not task.cancelled():
        task.exception()  # What it raised while unwinding is no news.


def _finding_of(task: asyncio.Task[None], subject: Subject[Any], probe: Probe) -> Finding | None:
    error = asyncio.CancelledError() if task.cancelled() else task.exception()
    while isinstance(error, BaseExceptionGroup):
        error = (error.subgroup(Failure) or error).exceptions[0]
    if error is None:
        return None
    if isinstance(error, SubjectUnusable | Skipped):
        raise error
    if isinstance(error, Failure):
        return error.finding
    seen = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, TimeoutError):
        return Finding("hang", "an answer in time", seen)
    if isinstance(error, (ConnectionError, EOFError, *subject.suite.closed_errors)):
        return Finding("closed", "the exchange to go on", seen)
    probe.note("".join(traceback.format_exception(error, limit=-4, chain=False)))
    return Finding("kit", "the case to reach a verdict", seen)


async def _blame_process(finding: Finding | None, probe: Probe) -> Finding | None:
    """Silence or a closed socket is only the symptom if the process behind it has died."""
    for process in probe.processes:
        if finding and finding.kind == "closed":
            await process.settle()
        is_symptom = finding is not None and finding.kind in ("hang", "closed")
        if process.failure and (finding is None or is_symptom):
            return process.failure.finding
        if finding and is_symptom and process.status and not process.is_stopping:
            return Finding("crash", finding.expected, process.ending)
    return finding
