"""`wire-run`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from moorage.cli.commands.conform.nnrp.options import conclude, gate_option, path_option
from moorage.cli.running import asynchronous
from moorage.conformance.nnrp.documents.base import read, write
from moorage.conformance.nnrp.documents.wire import WirePlan
from moorage.conformance.nnrp.gate import Gate, Reported, tally
from moorage.conformance.nnrp.wire.hosts import program_driver
from moorage.conformance.nnrp.wire.running import run_wire
from moorage.core.text import inert_line


@contextmanager
def _uncollected() -> Iterator[None]:
    """A run is mostly imports. Collecting among them, then and at exit, would be a third of it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@click.command("wire-run")
@path_option("plan", "What wire-plan wrote.")
@path_option("target", "The manifest of a target that is running.")
@path_option("output", "Where the results go, if not where the plan says.", required=False)
@click.option("--host-route-target", metavar="PROGRAM", help="The driver of host-route scenarios.")
@gate_option("all")
@asynchronous
async def wire_run_command(
    plan: Path, target: Path, output: Path | None, host_route_target: str | None, gate: Gate
) -> None:
    """Play a plan's scenarios against a live target."""
    planned = read(plan, WirePlan)
    driver = program_driver([host_route_target]) if host_route_target else None
    with _uncollected():
        report = await run_wire(planned, target, driver)
    write(output or Path(planned.artifacts.results_path), report)
    reported = []
    for scenario, result in zip(planned.scenarios, report.results, strict=True):
        reported.append(Reported(result.id, scenario.status, result.outcome))
        if result.outcome != "passed":
            click.echo(inert_line(f"{result.id}: {result.message or result.outcome}"), err=True)
    labels = {"passed": "passed", "failed": "failed", "skipped": "failed"}
    conclude(tally("scenarios", labels, reported), gate)
