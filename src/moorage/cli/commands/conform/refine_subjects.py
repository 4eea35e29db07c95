"""Moorage's own Refine client and server as subjects. None of this needs the `writing` extra."""

import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

from moorage.conformance import Selection, Subject, Trial, run
from moorage.conformance.refine import adapter_suite
from moorage.conformance.refine.client import faults as client_faults
from moorage.conformance.refine.client import suite as client
from moorage.conformance.refine.client.adapters import Adapter
from moorage.conformance.refine.client.own_adapter import OwnAdapter
from moorage.conformance.refine.live import faults as server_faults
from moorage.conformance.refine.live import suite as live
from moorage.conformance.refine.relay import Tap, relayed
from moorage.conformance.reports.summary import one_line
from moorage.core.errors import MoorageError, NotFoundError
from moorage.gateways.refine.server import serve
from moorage.gateways.refine.settings import Settings
from moorage.writing.checker import Checker
from moorage.writing.engines.replacements import ReplacementEngine
from moorage.writing.syntax.scanner import scanner_for

OWN_ADAPTER = (sys.executable, "-m", "moorage", "conform", "refine", "adapter")

_TYPOS = {"teh": "the", "recieve": "receive", "the the": "the"}


def own_server(folder: Path) -> AbstractAsyncContextManager[Path]:
    """The real server, with a table of typos for its engine and all text read as plain."""
    engine = ReplacementEngine(lambda: _TYPOS, stands_alone=True)
    checker = Checker([engine], scanners=lambda _: scanner_for("plainText"))
    return serve(folder, checker, Settings(hello_seconds=2, debounce_seconds=0.02))


async def drive_own_server(folder: Path, scenario: str) -> None:
    if scenario not in live.SCENARIO_CASES:
        raise NotFoundError(f"There is no scenario {scenario}.")
    async with own_server(folder) as descriptor:
        selection = Selection(patterns=live.SCENARIO_CASES[scenario])
        report = await run(live.subject(descriptor), selection=selection)
    failures = [f"{case.id}: {one_line(case.failure)}" for case in report.cases if case.failure]
    if failures or not report.passed:
        raise MoorageError("\n".join([*failures, *report.problems]))


@asynccontextmanager
async def _server(tap: type[Tap] | None) -> AsyncIterator[Subject[Any]]:
    with tempfile.TemporaryDirectory(prefix="kit-") as folder:
        async with own_server(Path(folder)) as sound, relayed(sound, tap or Tap) as descriptor:
            yield live.subject(descriptor)


def _client(adapter: Adapter | None) -> AbstractAsyncContextManager[Subject[Any]]:
    return nullcontext(client.subject("Moorage", adapter or OwnAdapter(), None, rich=True))


def _adapter(command: Sequence[str] | None) -> AbstractAsyncContextManager[Subject[Any]]:
    return nullcontext(adapter_suite.adapter_subject(command or OWN_ADAPTER))


TRIALS: list[Trial[Any]] = [
    Trial(_client, client_faults.FAULTS, concurrency=3),
    Trial(_server, server_faults.FAULTS, concurrency=3),
    Trial(_adapter, adapter_suite.ADAPTER_FAULTS),
]
