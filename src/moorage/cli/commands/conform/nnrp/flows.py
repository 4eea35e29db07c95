"""`run` and `wire-check`: many of the runner's steps in one command, with the kit's reports."""

import sys
import time
from pathlib import Path

import click

from moorage.cli.commands.conform.judging import Judge, judging
from moorage.cli.commands.conform.nnrp.options import gate_option, path_option
from moorage.cli.commands.conform.roots import upstream_root
from moorage.conformance import Subject
from moorage.conformance.engine.selection import matches
from moorage.conformance.nnrp.documents.base import Refused, read, write
from moorage.conformance.nnrp.documents.baseline import Capabilities
from moorage.conformance.nnrp.documents.wire import WIRE_VERSION
from moorage.conformance.nnrp.flow import Flow
from moorage.conformance.nnrp.gate import Gate
from moorage.conformance.nnrp.public_json import EXAMPLE_CLAIMS
from moorage.conformance.nnrp.reporting import concluded
from moorage.conformance.nnrp.subject import adapter
from moorage.conformance.nnrp.wire.launching import PROFILES, check_wire
from moorage.core.errors import UsageError

_SUBJECT = (sys.executable, "-m", "moorage", "conform", "nnrp", "subject")
_NOT_HERE = ("capabilities", "contract_version", "case_timeout", "jobs")
_root_option = path_option(
    "root",
    "A checkout of nnrp-conformance.  [default: what `conform pull nnrp` fetched]",
    required=False,
)
_artifacts_option = path_option(
    "artifacts",
    "Where plans, results and evidence go.",
    required=False,
    default="artifacts",
    show_default=True,
)


async def _publish(judge: Judge, gate: Gate, began: float, *subjects: Subject[None]) -> int:
    return judge.publish(concluded(await judge.examine(*subjects), gate, time.monotonic() - began))


@click.command("run")
@_root_option
@click.option(
    "--protocol-version",
    "versions",
    multiple=True,
    metavar="NAME",
    help="A folder of protocol/. Repeatable.  [default: those of --capabilities, or all]",
)
@path_option(
    "capabilities",
    "The adapter's manifest. Repeatable.  [default: each baseline's example]",
    required=False,
    multiple=True,
)
@click.option(
    "--adapter-command", metavar="COMMAND", help="A shell command.  [default: Moorage's own]"
)
@click.option(
    "--adapter-timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="For each baseline.",
)
@click.option(
    "--require-complete-capability-coverage",
    "must_be_complete",
    is_flag=True,
    help="Refuse a manifest that leaves a mandatory or optional case unclaimed.",
)
@_artifacts_option
@gate_option("all")
@judging(without=_NOT_HERE)
async def run_command(
    judge: Judge,
    root: Path | None,
    versions: tuple[str, ...],
    capabilities: tuple[Path, ...],
    adapter_command: str | None,
    adapter_timeout: float,
    must_be_complete: bool,
    artifacts: Path,
    gate: Gate,
) -> int:
    """Judge an adapter on the baselines of a checkout.

    The adapter reads the file that NNRP_CONFORMANCE_ADAPTER_PLAN names, and writes the one that
    NNRP_CONFORMANCE_ADAPTER_RESULTS names.
    """
    began = time.monotonic()
    if adapter_command and not capabilities:
        notice = f"With no --capabilities, the adapter is held to the claims of {EXAMPLE_CLAIMS}."
        click.echo(notice, err=True)
    if capabilities and not adapter_command:
        raise UsageError(
            "--capabilities needs --adapter-command.", "Or use `summary`, which runs nothing."
        )
    home, chosen = upstream_root("nnrp", root) / "protocol", judge.selection
    present = sorted(path.parent.name for path in home.glob("*/manifest.json"))
    claims = {read(path, Capabilities).protocol_version: path for path in capabilities}
    if len(claims) < len(capabilities):
        raise UsageError("Two capability manifests are for the same version.")

    def is_wanted(name: str) -> bool:
        is_named = not chosen.patterns or matches(name, chosen.patterns)
        return is_named and not matches(name, chosen.excluded)

    command = ["sh", "-c", adapter_command] if adapter_command else [*_SUBJECT, "adapter"]
    flow = Flow(command, adapter_timeout, must_be_complete, is_wanted, checks_name=bool(claims))
    subjects: list[Subject[None]] = []
    for version in dict.fromkeys(versions or claims or present or [WIRE_VERSION]):
        if version not in present:
            raise Refused(
                f"{home} has no {version}.", f"It has: {', '.join(present) or 'nothing'}."
            )
        if claims and version not in claims:
            raise Refused(
                f"No `$.protocol_version` in {', '.join(map(str, capabilities))} is {version}."
            )
        folder = artifacts.resolve() / version
        manifest = claims.get(version, home / version / EXAMPLE_CLAIMS)
        if not adapter_command:
            write(manifest := folder / "capabilities.json", adapter.capabilities(version))
        subjects.append(await flow.run(home / version / "manifest.json", manifest, folder))
    return await _publish(judge, gate, began, *subjects)


@click.command("wire-check")
@click.argument("target", nargs=-1)
@_root_option
@path_option("host-route-target", "The target's driver.", required=False)
@click.option(
    "--profile",
    "profiles",
    multiple=True,
    default=PROFILES,
    show_default=True,
    help="Start the target once for each. Repeatable.",
)
@_artifacts_option
@gate_option("all")
@judging(without=_NOT_HERE)
async def wire_check_command(
    judge: Judge,
    target: tuple[str, ...],
    root: Path | None,
    host_route_target: Path | None,
    profiles: tuple[str, ...],
    artifacts: Path,
    gate: Gate,
) -> int:
    """Start a target and play every wire scenario.

    TARGET, after `--`, is a command that takes --manifest and --profile as the upstream reference
    target does. Without one, the target is Moorage.
    """
    began = time.monotonic()
    suite = upstream_root("nnrp", root) / "wire-conformance" / WIRE_VERSION / "manifest.json"
    command = target or (*_SUBJECT, "target", "--suite", str(suite))
    driver = host_route_target.resolve() if host_route_target else None
    subject = await check_wire(suite, command, driver, artifacts.resolve() / "wire", profiles)
    return await _publish(judge, gate, began, subject)
