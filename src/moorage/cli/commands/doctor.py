"""`doctor`."""

import asyncio
import os
import sys
from contextlib import suppress
from tempfile import TemporaryDirectory

import click

from moorage.app.cluster import configured, joined
from moorage.app.environment import trial_spec
from moorage.app.home import find_home
from moorage.app.settings import load_settings
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, print_json
from moorage.core.errors import MoorageError, StoreError, UsageError
from moorage.sandbox.differences import Finding, differences
from moorage.sandbox.doctor import Examination, examine
from moorage.sandbox.selection import BUILT_IN
from moorage.store.folder.abilities import Ability, examine_folder


@click.command("doctor")
@shared_options("sandbox")
@asynchronous
async def doctor_command(options: Options) -> int:
    """Try each sandbox's walls on files and sockets of Moorage's own, and say how to fix a gap.

    It also says which safeguards the folder's filesystem supports, and what will differ inside the
    sandbox for this folder's toolchains, repository, links and package mirrors.
    Exits 0 if the sandbox that commands would run in keeps all that it promises, and a cluster's
    database and bucket, if one is set, answer.
    """
    home = find_home()
    named = options.sandbox or load_settings(home, os.environ).sandbox
    if named and named not in BUILT_IN:
        raise UsageError(f"doctor cannot try {named!r}.", f"Choose from {', '.join(BUILT_IN)}.")
    try:
        found = [await examine(make(), home) for make in BUILT_IN.values()]
    except OSError as error:
        raise StoreError(f"Could not try: {error}.", "Check MOORAGE_HOME and TMPDIR.") from error
    usable = [each for each in found if not each.problem and named in (None, each.name)]
    problem, abilities = await _cluster_problem(), []
    with suppress(OSError):  # A folder that cannot be written to takes no changes.
        abilities = examine_folder(options.folder, home)
    inside = await _differences(options, usable[0].name) if usable else []
    if options.as_json:
        chosen = usable[0].name if usable else None
        print_json(
            {
                "chosen": chosen,
                "sandboxes": found,
                "folder": abilities,
                "inside": inside,
                "cluster_problem": problem,
            }
        )
    else:
        terminal = Terminal(sys.stdout)
        for examination in found:
            _show(terminal, examination)
        _show_folder(terminal, abilities)
        _show_differences(terminal, inside)
        outcome = f"run in the {usable[0].name} sandbox" if usable else "will be refused"
        terminal.line(f"Commands {outcome}.", bold=True)
        if problem:
            terminal.line(f"✗ {problem}", fg="red")
    return Status.DONE if usable and usable[0].works and not problem else Status.FAILED


async def _differences(options: Options, sandbox: str) -> list[Finding]:
    try:
        with TemporaryDirectory(dir=find_home()) as scratch:
            spec = trial_spec(options.folder, find_home(), options.settings(), scratch)
            return await differences(BUILT_IN[sandbox](), spec)
    except MoorageError as error:
        return [Finding("folder", True, str(error))]


async def _cluster_problem() -> str | None:
    try:
        async with joined(configured()) as cluster:
            if cluster:
                await asyncio.to_thread(cluster.check)
    except StoreError as error:
        return str(error)
    return None


def _show(terminal: Terminal, examination: Examination) -> None:
    terminal.line(examination.name, bold=True)
    if examination.problem:
        terminal.line(f"  ✗ {examination.problem}", fg="red")
        terminal.line(f"    {examination.fix}")
    for trial in examination.trials:
        if trial.holds:
            terminal.line(f"  ✓ {trial.claim}", fg="green")
        else:
            colour = "red" if trial.is_promised else "yellow"
            terminal.line(f"  ✗ {trial.failure}. {trial.fix}", fg=colour)
    terminal.line()


def _show_folder(terminal: Terminal, abilities: list[Ability]) -> None:
    terminal.line("this folder" if abilities else "This folder cannot be written to.", bold=True)
    for ability in abilities:
        if ability.holds:
            terminal.line(f"  ✓ {ability.claim}", fg="green")
        else:
            terminal.line(f"  ✗ {ability.otherwise}", fg="yellow")
    terminal.line()


def _show_differences(terminal: Terminal, findings: list[Finding]) -> None:
    if findings:
        terminal.line("inside the sandbox", bold=True)
        for each in findings:
            mark, colour = ("!", "yellow") if each.differs else ("✓", "green")
            terminal.line(f"  {mark} {each.text}", fg=colour)
        terminal.line()
