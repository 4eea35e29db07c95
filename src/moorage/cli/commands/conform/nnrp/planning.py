"""The commands that select cases and write plans."""

from collections.abc import Callable
from pathlib import Path

import click

from moorage.cli.commands.conform.nnrp.options import F, path_option, show
from moorage.conformance.nnrp import baseline, benchmarks, profile
from moorage.conformance.nnrp.documents.base import Artifacts, read, within, write
from moorage.conformance.nnrp.documents.baseline import Capabilities, ProtocolManifest
from moorage.conformance.nnrp.wire.planning import plan_wire

_PROTOCOL, _CLAIMS = "A baseline's manifest.json.", "The implementation's capability manifest."
_cases_option = path_option(
    "cases", "One case manifest, in place of the baseline's.", required=False
)


def _plan_options(results: str, evidence: str) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for flag, default in (("--evidence-dir", evidence), ("--results-path", results)):
            text = "Recorded in the plan."
            click.option(flag, default=f"artifacts/{default}", show_default=True, help=text)(
                function
            )
        path_option("output", "Where the plan goes.")(function)
        return function

    return decorate


@click.command("summary")
@path_option("protocol", _PROTOCOL)
@_cases_option
@path_option("capabilities", _CLAIMS, required=False)
@path_option("output", "Write to this file, not to standard output.", required=False)
def summary_command(
    protocol: Path, cases: Path | None, capabilities: Path | None, output: Path | None
) -> None:
    """Show the selected cases, and the feature matrix."""
    loaded = baseline.load_baseline(protocol, cases)
    claims = baseline.load_claims(capabilities, loaded) if capabilities else None
    summary = baseline.summarise(loaded, claims)
    if output:
        write(output, summary)
    else:
        show(summary)


@click.command("adapter-plan")
@path_option("protocol", _PROTOCOL)
@_cases_option
@path_option("capabilities", _CLAIMS)
@_plan_options("adapter-results.json", "evidence")
@click.option(
    "--require-complete-capability-coverage",
    "must_be_complete",
    is_flag=True,
    help="Refuse a manifest that leaves a mandatory or optional case unclaimed.",
)
def adapter_plan_command(
    protocol: Path,
    cases: Path | None,
    capabilities: Path,
    output: Path,
    must_be_complete: bool,
    **artifacts: str,
) -> None:
    """Write the plan for an adapter."""
    loaded = baseline.load_baseline(protocol, cases)
    claims = baseline.load_claims(capabilities, loaded, must_be_complete=must_be_complete)
    write(output, baseline.plan_adapter(loaded, claims, Artifacts(**artifacts)))


@click.command("benchmark-plan")
@path_option("protocol", _PROTOCOL)
@path_option("capabilities", _CLAIMS)
@_plan_options("benchmark-results.json", "benchmark-evidence")
def benchmark_plan_command(
    protocol: Path, capabilities: Path, output: Path, **artifacts: str
) -> None:
    """Write the plan for a benchmark command."""
    manifest, claims = read(protocol, ProtocolManifest), read(capabilities, Capabilities)
    with within(capabilities):
        plan = benchmarks.plan_benchmarks(manifest, claims, Artifacts(**artifacts))
    write(output, plan)


@click.command("api-profile-plan")
@path_option("protocol", "A baseline that the profile must list.", required=False)
@click.option(
    "--profile", "manifest", type=click.Path(path_type=Path), help="A profile's manifest.json."
)
@path_option("capabilities", "The adapter's API capability manifest.")
@path_option(
    "recipes", "A recipe, after those of --profile. Repeatable.", required=False, multiple=True
)
@_plan_options("api-profile-results.json", "api-profile-evidence")
def api_profile_plan_command(
    protocol: Path | None,
    manifest: Path | None,
    capabilities: Path,
    recipes: tuple[Path, ...],
    output: Path,
    **artifacts: str,
) -> None:
    """Write the plan for an API profile's adapter."""
    if not (manifest or recipes):
        raise click.UsageError("Give --profile or --recipes.")
    paths = [*(profile.recipes_of(manifest, protocol) if manifest else ()), *recipes]
    write(output, profile.plan_profile(capabilities, paths, Artifacts(**artifacts)))


@click.command("wire-plan")
@path_option("suite", "A wire suite's manifest.json.")
@path_option("target", "The target's manifest.")
@path_option(
    "scenarios", "Scenarios, in place of the suite's. Repeatable.", required=False, multiple=True
)
@_plan_options("wire-results.json", "wire-evidence")
def wire_plan_command(
    suite: Path, target: Path, scenarios: tuple[Path, ...], output: Path, **artifacts: str
) -> None:
    """Write the plan for a live target."""
    write(output, plan_wire(suite, target, Artifacts(**artifacts), scenarios))
