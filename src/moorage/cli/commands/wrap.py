"""`wrap` and `shell`."""

import os
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial

import click
import msgspec

from moorage.app.home import find_home
from moorage.app.profiles import find_setup, load_profiles
from moorage.cli.attending import Attendant
from moorage.cli.options import Options, shared_options
from moorage.cli.relaying import own_wiring, relay
from moorage.cli.running import asynchronous, passing_signals
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.text import counted, inert_line
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace
from moorage.runtime.wrapping.program import WrappedProgram

_OPTIONS = ("mode", "sandbox", "newest", "session")
profile_option = click.option(
    "--profile", metavar="NAME", help="Use this profile, or none (default: by the program's name)."
)


@click.command("wrap", context_settings={"allow_interspersed_args": False})
@click.argument("program", nargs=-1, required=True)
@profile_option
@shared_options(*_OPTIONS, branch=True)
@asynchronous
async def wrap_command(options: Options, program: tuple[str, ...], profile: str | None) -> int:
    """Run a PROGRAM, such as another agent, in the sandbox, with your terminal or pipes.

    Its changes are recorded while it runs, for `log`, `diff` and `undo`: one turn for each prompt
    of Claude Code, Codex, opencode or Gemini CLI, and otherwise one for each burst of changes.

    Exits with the program's status, or 75 if that is 0 and changes wait for approval, 127 if the
    sandbox has no such program, and 125 if Moorage failed.
    """
    return await _wrap(options, program, profile)


@click.command("shell")
@shared_options(*_OPTIONS, branch=True)
@asynchronous
async def shell_command(options: Options) -> int:
    """Run your $SHELL in the sandbox, with a turn for each command that changes a file.

    It needs a terminal, and exits as `wrap` does.
    """
    if not (os.isatty(0) and os.isatty(1)):
        raise UsageError(
            "`moorage shell` needs a terminal.", "For a script, use `moorage wrap -- bash FILE`."
        )
    shell = os.environ.get("SHELL") or "bash"
    name = os.path.basename(shell)
    return await _wrap(options, [shell], name if name in load_profiles(find_home()) else None)


async def _wrap(options: Options, arguments: Sequence[str], profile: str | None) -> int:
    if not arguments[0]:
        raise click.UsageError("The program's name is empty.")
    # What can fail is tried before a new session is made, since `--continue` would take that one.
    find_setup(find_home(), os.environ, arguments[0], profile)
    async with options.workspace() as workspace:
        if not _is_on_the_host(arguments[0], workspace) and options.branch is None:
            return missing_program(arguments[0], workspace)
        # Its first turn would name it badly, since that is often a request for a host.
        session = await options.chosen_or_new_session(workspace, os.path.basename(arguments[0]))
        after = (await session.info()).last_seq
        async with AsyncExitStack() as stack:
            try:
                starting = session.wrap(arguments, profile=profile, wiring=own_wiring())
                program = await stack.enter_async_context(starting)
            except NotFoundError:
                return missing_program(arguments[0], workspace)
            with passing_signals(partial(_pass_on, program)):
                code = await relay(program)
        for note in () if options.as_json else program.notes:
            Terminal(sys.stderr).line(note)
        is_waiting = await _conclude(options, workspace, session, after, code, program.notes)
    return Status.WAITING if is_waiting and code == 0 else code


def _pass_on(program: WrappedProgram, number: int) -> None:
    """Ctrl-C is the program's to deal with. Any other signal is meant to end it."""
    if number == signal.SIGINT:
        program.send_signal(number)
    else:
        program.terminate(number)


def _is_on_the_host(program: str, workspace: Workspace) -> bool:
    return (
        os.path.exists(workspace.folder / program)
        if "/" in program
        else bool(shutil.which(program))
    )


def missing_program(program: str, workspace: Workspace) -> int:
    name = inert_line(program)
    cause = f"There is no program {name}. Check its name, and that it is on PATH."
    if _is_on_the_host(program, workspace):
        place = inert_line(
            os.path.dirname(os.path.realpath(shutil.which(program) or workspace.folder / program))
        )
        cause = f"{name} is not visible in the sandbox. Show its directory with --show {place}."
    click.echo(f"{click.style('Error:', fg='red', bold=True)} {cause}", err=True)
    return Status.NO_PROGRAM


async def _conclude(
    options: Options,
    workspace: Workspace,
    session: Session,
    after: int,
    code: int,
    notes: Sequence[str],
) -> bool:
    """Offer what waits for approval, and say what was recorded. Return whether files still wait."""
    attendant = Attendant(options, workspace, effects_only=True)
    for approval in await workspace.approvals(session.id) if not options.as_json else ():
        if turn := await attendant.ask_about(approval):
            await attendant.attend(turn)
    approvals = await workspace.approvals(session.id)
    turns = [
        turn.id
        for turn in reversed(await workspace.turns(session.id, branch=options.branch))
        if turn.first_seq > after and await workspace.changes(turn.id)
    ]
    if options.as_json:  # Standard output is the program's.
        summary = {"session": session.id, "exit_code": code, "turns": turns}
        summary |= {"approvals": [approval.id for approval in approvals], "notes": notes}
        click.echo(msgspec.json.encode(summary), err=True)
    elif turns and os.isatty(2):
        flag = f" --branch {options.branch}" if options.branch else ""
        advice = f"See `moorage log{flag}` and `moorage undo{flag}`."
        Terminal(sys.stderr).line(
            f"Recorded {counted(len(turns), 'checkpoint')}. {advice}", dim=True
        )
    return any(approval.kind == "files" for approval in approvals)
