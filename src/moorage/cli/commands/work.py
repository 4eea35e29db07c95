"""`run` and `exec`."""

import codecs
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from moorage.app.home import find_home
from moorage.cli.attending import Attendant
from moorage.cli.images import read_image
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.cli.status import Status
from moorage.cli.terminal import print_json
from moorage.core.errors import UsageError
from moorage.core.results import BashResult, Mode
from moorage.core.sandbox import Stream
from moorage.core.scope import WHOLE, Scope
from moorage.runtime.transaction.execution import check_command
from moorage.runtime.transaction.output import plain_text


def _scope_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for flag, name, meaning in (
        ("--read-only", "read_only", "Refuse writes to this path."),
        ("--hide", "hidden", "Refuse reads of this path, and writes."),
        ("--only", "only", "Show nothing of the folder but this path."),
    ):
        text = f"{meaning} Repeatable."
        function = click.option(
            flag, name, multiple=True, type=click.Path(readable=False), help=text
        )(function)
    return function


def _scope(only: tuple[str, ...], hidden: tuple[str, ...], read_only: tuple[str, ...]) -> Scope:
    return Scope(only or None, hidden, read_only)


@click.command("run")
@click.argument("task", nargs=-1, required=True)
@click.option(
    "--image",
    "image_paths",
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    help="Attach this PNG, JPEG, GIF or WebP file. Repeatable.",
)
@click.option(
    "--attempts",
    type=click.IntRange(1, 32),
    metavar="N",
    help="Try N times at once, each on a new branch, and compare. --branch starts their names.",
)
@click.option("--check", metavar="COMMAND", help="With --attempts, run this on each branch.")
@click.option(
    "--merge", is_flag=True, help="With --check, merge the smallest attempt that passes it."
)
@_scope_options
@shared_options(branch=True)
@asynchronous
async def run_command(
    options: Options,
    task: tuple[str, ...],
    image_paths: tuple[Path, ...],
    attempts: int | None,
    check: str | None,
    merge: bool,
    **paths: tuple[str, ...],
) -> int:
    """Give the agent a TASK, and show what it does. With -, read it from standard input.

    Exits 0 when done, 1 on failure, 75 when a change waits for approval and there is no terminal
    to ask on, and 130 when cancelled.
    """
    text, scope = _read(task, " ".join), _scope(**paths)
    images = [*map(read_image, image_paths)]
    if (check is not None and not attempts) or (merge and not check):
        raise click.UsageError("--check goes with --attempts, and --merge with --check.")
    if attempts and (options.newest or options.session):
        raise click.UsageError("Each attempt has a new session, so none can be continued.")
    check_command(check or "", None)
    await _check_task(options, text)
    async with options.workspace() as workspace:
        if attempts:
            from moorage.cli.attempts import run_attempts

            return await run_attempts(
                options, workspace, text, attempts, check, scope, merge, images
            )
        session = await options.chosen_or_new_session(workspace)
        if scope != WHOLE:
            await session.set_scope(scope)
        return await Attendant(options, workspace).finish(await session.start(text, images=images))


@click.command("exec")
@click.argument("command", nargs=-1, required=True)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="S",
    help="Stop the command after this many seconds (default: 120).",
)
@_scope_options
@shared_options("mode", "sandbox", "newest", "session", branch=True)
@asynchronous
async def exec_command(
    options: Options, command: tuple[str, ...], timeout: float | None, **paths: tuple[str, ...]
) -> int:
    """Run one bash COMMAND as a transaction. With -, read it from standard input.

    One word is a script, and several are a program and its arguments: `exec -- grep -r "a b" .`

    The command's output passes through, and its changes are shown on standard error. Exits with
    the command's status, or 75 while its changes wait for approval, 124 after a timeout, and 125
    if Moorage failed or the changes conflict.
    """
    text, scope = _read(command, shlex.join), _scope(**paths)
    check_command(text, timeout)  # Before a new session is made, which `--continue` would take.
    async with options.workspace() as workspace:
        session = await options.chosen_or_new_session(workspace)
        relay = _Relay()
        on_output = None if options.as_json else relay.write
        first = await session.start_bash(text, timeout=timeout, on_output=on_output, scope=scope)
        relay.on_closed = first.cancel
        last, _ = await Attendant(options, workspace, effects_only=True).attend(first)
        result, mode = await last.result(), (await last.wait()).mode
    if options.as_json:
        print_json(result)
    was_denied = last is not first and result.outcome == "discarded"
    return Status.FAILED if was_denied else _exit_status(result, mode)


def _read(words: tuple[str, ...], join: Callable[[Sequence[str]], str]) -> str:
    if words != ("-",):
        return words[0] if len(words) == 1 else join(words)
    if sys.stdin is None:
        raise UsageError("Standard input is closed.", "Give the text in place of the -.")
    return sys.stdin.buffer.read().decode("utf-8-sig", errors="surrogateescape")


async def _check_task(options: Options, task: str) -> None:
    """Fail before a new session is made, since `--continue` would then take that empty one."""
    from moorage.models import open_model

    if not task.strip():
        raise UsageError("The task is empty.", "Say what should be done.")
    if not (options.newest or options.session):
        await open_model(options.settings().model, home=find_home(), environ=os.environ).aclose()


def _exit_status(result: BashResult, mode: Mode) -> int:
    if result.approvals:
        return Status.WAITING
    if result.status == "timed_out":
        return Status.TIMED_OUT
    if result.status == "cancelled":
        return Status.CANCELLED
    if result.outcome == "conflict" or result.exit_code is None:
        return Status.EXEC_FAILED
    if result.outcome == "discarded" and result.exit_code == 0 and mode != "read-only":
        return Status.EXEC_FAILED  # It overstepped a limit or its scope.
    return result.exit_code


class _Relay:
    """Passes output on: byte for byte to a pipe or a file, and as plain text to a terminal."""

    def __init__(self) -> None:
        self.on_closed: Callable[[], None] = lambda: None
        self._targets = {"stdout": sys.stdout, "stderr": sys.stderr}
        self._decoders = {
            name: codecs.getincrementaldecoder("utf-8")(errors="replace")
            for name, target in self._targets.items()
            if target.isatty()
        }

    def write(self, stream: Stream, data: bytes) -> None:
        if stream in self._decoders:
            data = plain_text(self._decoders[stream].decode(data)).encode()
        try:
            with open(self._targets[stream].fileno(), "wb", closefd=False) as target:
                target.write(data)
        except OSError:
            self.on_closed()
