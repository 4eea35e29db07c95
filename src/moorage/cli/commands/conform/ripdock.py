"""`conform ripdock`."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import click

from moorage.app.conformance_subjects.ripdock import own_runtime, tls_listener
from moorage.cli.commands.conform.judging import Judge, judging
from moorage.cli.commands.conform.output import STYLES, json_option, status_of
from moorage.cli.commands.conform.roots import upstream_root
from moorage.cli.terminal import Terminal, print_json
from moorage.conformance import Subject, Suite, Trial
from moorage.conformance.ripdock.app import faults as app_faults
from moorage.conformance.ripdock.app import suite as app
from moorage.conformance.ripdock.app.stage import Disguise
from moorage.conformance.ripdock.package import Package
from moorage.conformance.ripdock.runtime import faults as runtime_faults
from moorage.conformance.ripdock.runtime import suite as runtime
from moorage.conformance.ripdock.runtime.agent import PROMPTS
from moorage.conformance.ripdock.runtime.target import HOOKS, Target, command_hook
from moorage.conformance.ripdock.tamper import Tamper
from moorage.core.errors import UsageError
from moorage.protocols.ripdock.app.transport import base_url, tls_context

_OWN_APP = (sys.executable, "-m", "moorage.conformance.ripdock.app.adapter")


def suites() -> list[Suite[Any]]:
    return [runtime.SUITE, app.SUITE]


def trials() -> list[Trial[Any]]:
    return [
        Trial(_own_runtime, runtime_faults.FAULTS, concurrency=8),
        Trial(_own_app, app_faults.FAULTS, concurrency=5),
    ]


@asynccontextmanager
async def _own_runtime(tamper: Tamper | None = None) -> AsyncIterator[Subject[Any]]:
    async with own_runtime(tamper) as target:
        yield runtime.subject(target, "Moorage")


@asynccontextmanager
async def _own_app(disguise: Disguise | None = None) -> AsyncIterator[Subject[Any]]:
    yield app.subject(_OWN_APP, tls_listener, "Moorage", disguise)


@click.group("ripdock")
def command() -> None:
    """Judge a RipDock v1 Runtime or App, or check the upstream package."""


@command.command("runtime", epilog=f"Hooks: {', '.join(HOOKS)}. Prompts: {', '.join(PROMPTS)}.")
@click.argument("url", required=False)
@click.option(
    "--certificate",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Trust this PEM certificate, and no other.",
)
@click.option(
    "--hook",
    "hooks",
    multiple=True,
    metavar="NAME=COMMAND",
    help="An operator's action, such as 'approve=moorage device approve {device}'. Repeatable.",
)
@click.option(
    "--prompt",
    "prompts",
    multiple=True,
    metavar="NAME=TEXT",
    help="A message that makes the agent do what some cases need. Repeatable.",
)
@judging()
async def runtime_command(
    judge: Judge,
    url: str | None,
    certificate: Path | None,
    hooks: tuple[str, ...],
    prompts: tuple[str, ...],
) -> int:
    """Judge the Runtime at URL, or Moorage's own. A case whose hook is missing is skipped."""
    if url is None:
        if hooks or prompts or certificate:
            raise UsageError("Those options need the Runtime's URL.")
        async with _own_runtime() as subject:
            return await judge.run(subject)
    texts = {"say": PROMPTS["say"]} | _pairs(prompts)
    if texts.keys() - PROMPTS.keys():
        raise UsageError("There is no such prompt.", f"Choose from {', '.join(PROMPTS)}.")
    tls = tls_context(certificate.read_text(errors="replace") if certificate else None)
    actions = {name: command_hook(name, line) for name, line in _pairs(hooks).items()}
    return await judge.run(runtime.subject(Target(base_url(url), tls, actions, texts)))


@command.command("app", context_settings={"allow_interspersed_args": False})
@click.argument("adapter", nargs=-1)
@judging()
async def app_command(judge: Judge, adapter: tuple[str, ...]) -> int:
    """Play a Runtime for the App behind the command ADAPTER, or for Moorage's own."""
    name = " ".join(adapter) or "Moorage"
    return await judge.run(app.subject(adapter or _OWN_APP, tls_listener, name))


@command.command("verify")
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The upstream repository (default: what `conform pull ripdock` fetched).",
)
@json_option
def verify_command(root: Path | None, as_json: bool) -> None:
    """Check the upstream schemas, fixtures, routes and terms, without Node."""
    checks = Package(upstream_root("ripdock", root)).verify()
    passed = not any(check.problems for check in checks)
    if as_json:
        print_json({"passed": passed, "checks": checks})
    terminal = Terminal(sys.stdout)
    for check in () if as_json else checks:
        if check.problems is None:
            terminal.line(f"SKIP {check.name}: the package has no prose", **STYLES["noted"])
            continue
        verdict, style = ("FAIL", STYLES["bad"]) if check.problems else ("PASS", STYLES["good"])
        terminal.line(f"{verdict} {check.name}", **style)
        for problem in check.problems:
            terminal.line(f"  {problem}")
    click.get_current_context().exit(status_of(passed))


def _pairs(given: tuple[str, ...]) -> dict[str, str]:
    return {name.strip().lower(): value for name, _, value in (g.partition("=") for g in given)}
