"""`conform nnrp subject`: the programs through which a runner judges Moorage."""

import os
from pathlib import Path
from typing import Any

import click
import msgspec

from moorage.cli.commands.conform.nnrp.options import path_option, show
from moorage.cli.running import asynchronous
from moorage.conformance.nnrp.documents.base import read, write
from moorage.conformance.nnrp.documents.baseline import AdapterPlan
from moorage.conformance.nnrp.documents.benchmarks import BenchmarkPlan
from moorage.conformance.nnrp.documents.profile import ApiPlan
from moorage.conformance.nnrp.documents.wire import WIRE_VERSION
from moorage.core.errors import UsageError


@click.group("subject")
def subject_command() -> None:
    """Moorage's manifests, adapters, target and driver."""


@subject_command.command("capabilities")
@click.option("--protocol-version", default=WIRE_VERSION, show_default=True, help="The baseline.")
def capabilities_command(protocol_version: str) -> None:
    """Print the capability manifest."""
    from moorage.conformance.nnrp.subject.adapter import capabilities

    show(capabilities(protocol_version))


@subject_command.command("adapter")
@path_option("plan", "What adapter-plan wrote.", envvar="NNRP_CONFORMANCE_ADAPTER_PLAN")
@path_option("output", "Where the results go.", envvar="NNRP_CONFORMANCE_ADAPTER_RESULTS")
@asynchronous
async def adapter_command(plan: Path, output: Path) -> None:
    """Run a baseline's cases on the library."""
    from moorage.conformance.nnrp.subject.adapter import run_adapter

    write(output, await run_adapter(read(plan, AdapterPlan)))


@subject_command.command("benchmark")
@path_option("plan", "What benchmark-plan wrote.", envvar="NNRP_CONFORMANCE_BENCHMARK_PLAN")
@path_option("output", "Where the results go.", envvar="NNRP_CONFORMANCE_BENCHMARK_RESULTS")
@click.option(
    "--scale",
    type=click.FloatRange(0, 100, min_open=True),
    default=1.0,
    help="Multiplies every count and duration.",
)
@asynchronous
async def benchmark_command(plan: Path, output: Path, scale: float) -> None:
    """Measure the library."""
    from moorage.conformance.nnrp.subject.benchmark import run_benchmarks

    write(output, await run_benchmarks(read(plan, BenchmarkPlan), scale))


@subject_command.command("api-capabilities")
def api_capabilities_command() -> None:
    """Print the API profile's capability manifest."""
    from moorage.conformance.nnrp.subject.chat import CAPABILITIES

    show(CAPABILITIES)


@subject_command.command("api-adapter")
@path_option("plan", "What api-profile-plan wrote.")
@path_option("output", "Where the results go.")
@asynchronous
async def api_adapter_command(plan: Path, output: Path) -> None:
    """Run the API profile's recipes on the library."""
    from moorage.conformance.nnrp.subject.chat import run_recipes

    write(output, await run_recipes(read(plan, ApiPlan)))


@subject_command.command("target")
@path_option("manifest", "Written once it listens, beside its keys and its host-route-driver.")
@path_option("suite", "The wire suite's manifest.json, which tells when to serve and when to dial.")
@click.option("--profile", type=click.Choice(["native", "uninstalled-quic"]), default="native")
@asynchronous
async def target_command(manifest: Path, suite: Path, profile: str) -> None:
    """Be a live target on loopback, for one pass through a suite."""
    from moorage.conformance.nnrp.subject import target

    if profile == "native":
        await target.run_target(manifest, suite)
    else:
        target.publish_uninstalled(manifest, suite)


@subject_command.command("driver")
@path_option("scenario", "The scenario.")
@path_option("resolved-scenario", "The same, with real addresses.")
@path_option("output", "Where the result goes.")
@path_option("ready-output", "Where a server's bound addresses go.")
@path_option("artifacts", "The folder with the certificate and its key.")
@click.option("--suite-version", required=True)
@click.option("--target-name", required=True)
@asynchronous
async def driver_command(**call: Any) -> None:
    """Play one host-route scenario."""
    from moorage.conformance.nnrp.subject.driver import drive
    from moorage.conformance.nnrp.wire.hosts import DriverCall

    await drive(DriverCall(**call))


@subject_command.command("client")
@click.argument("url")
@asynchronous
async def client_command(url: str) -> None:
    """Be the client that `conform nnrp client` judges."""
    from moorage.conformance.nnrp.cases.client_driver import TASK_VARIABLE, Task
    from moorage.conformance.nnrp.subject.caller import call

    try:
        task = msgspec.json.decode(os.environ.get(TASK_VARIABLE, "{}"), type=Task)
    except msgspec.DecodeError as error:
        raise UsageError(f"{TASK_VARIABLE} is not a task: {error}.") from None
    await call(url, task, click.echo)


@subject_command.command("server")
@click.argument("url", default="tcp://127.0.0.1:0")
@asynchronous
async def server_command(url: str) -> None:
    """Be a server with every capability that `conform nnrp server` knows. Prints its URL."""
    from moorage.conformance.nnrp.subject.target import answer
    from moorage.protocols import nnrp

    async with await nnrp.serve(answer, url) as server:
        click.echo(server.urls[0])
        await server.wait_closed()
