"""The commands that check files: vectors, results and a checkout's own JSON."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from moorage.cli.commands.conform.nnrp.options import conclude, gate_option, path_option
from moorage.conformance.nnrp import baseline, benchmarks, profile
from moorage.conformance.nnrp.documents.base import read, within, write
from moorage.conformance.nnrp.documents.baseline import AdapterPlan, AdapterResults
from moorage.conformance.nnrp.documents.benchmarks import BenchmarkPlan, BenchmarkResults
from moorage.conformance.nnrp.documents.profile import ApiPlan, ApiResults
from moorage.conformance.nnrp.documents.wire import WirePlan, WireResults
from moorage.conformance.nnrp.gate import Gate, Tally
from moorage.conformance.nnrp.wire.validation import validate_wire
from moorage.core.text import inert_line

P = TypeVar("P")
R = TypeVar("R")

_plan_option = path_option("plan", "The plan.")
_results_option = path_option("results", "The results that were written for it.")


def _validate(check: Callable[[P, R], Tally], plan: P, results: Path, shape: type[R]) -> Tally:
    report = read(results, shape)
    with within(results):
        return check(plan, report)


@click.command("validate-adapter-results")
@_plan_option
@_results_option
@gate_option("all")
def validate_adapter_results_command(plan: Path, results: Path, gate: Gate) -> None:
    """Check an adapter's results."""
    planned = read(plan, AdapterPlan)
    conclude(_validate(baseline.validate_adapter, planned, results, AdapterResults), gate)


@click.command("validate-benchmark-results")
@_plan_option
@_results_option
def validate_benchmark_results_command(plan: Path, results: Path) -> None:
    """Check a benchmark command's results."""
    planned = read(plan, BenchmarkPlan)
    tally = _validate(benchmarks.validate_benchmarks, planned, results, BenchmarkResults)
    conclude(tally, None, "Benchmarks never fail a run.")


@click.command("validate-api-profile-results")
@_plan_option
@_results_option
@gate_option(None)
def validate_api_profile_results_command(plan: Path, results: Path, gate: Gate | None) -> None:
    """Check an API adapter's results."""
    conclude(_validate(profile.validate_profile, read(plan, ApiPlan), results, ApiResults), gate)


@click.command("validate-wire-results")
@_plan_option
@_results_option
@gate_option(None)
def validate_wire_results_command(plan: Path, results: Path, gate: Gate | None) -> None:
    """Check the results of wire scenarios."""
    conclude(_validate(validate_wire, read(plan, WirePlan), results, WireResults), gate)


@click.command("validate-public-json")
@path_option("protocol", "A baseline's manifest.json, in a checkout.")
def validate_public_json_command(protocol: Path) -> None:
    """Check a baseline against the published schemas."""
    from moorage.conformance.nnrp.public_json import validate_public_json

    click.echo(inert_line(f"{validate_public_json(protocol)} files are valid for {protocol}."))


@click.command("generate-vectors")
@path_option("recipe", "A manifest of recipes.")
@path_option("output", "Where the vectors go.")
def generate_vectors_command(recipe: Path, output: Path) -> None:
    """Turn recipes into golden vectors."""
    from moorage.conformance.nnrp import vectors

    write(output, vectors.generate(recipe))


@click.command("verify-vectors")
@path_option("recipe", "A manifest of recipes.")
@path_option("manifest", "The vectors that they should give.")
def verify_vectors_command(recipe: Path, manifest: Path) -> None:
    """Check that vectors are what their recipes give."""
    from moorage.conformance.nnrp import vectors

    expected, found = vectors.generate(recipe), read(manifest, vectors.Vectors)
    with within(manifest):
        vectors.verify(expected, found)


@click.command("compare-vector-manifests")
@path_option("expected", "The canonical vectors.")
@path_option("actual", "An implementation's vectors.")
def compare_vector_manifests_command(expected: Path, actual: Path) -> None:
    """Check that two manifests hold the same bytes."""
    from moorage.conformance.nnrp import vectors

    wanted, found = read(expected, vectors.Vectors), read(actual, vectors.Vectors)
    with within(actual):
        vectors.compare(wanted, found)
