"""Showing both sides of a conflict in a terminal, and asking which to keep."""

import os
import shlex
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar, get_args

from moorage.cli.terminal import Terminal, has_terminal
from moorage.core.errors import ConflictError, MoorageError
from moorage.core.events import EffectsReported
from moorage.core.file_conflict import FileConflict
from moorage.core.text import counted, inert_line
from moorage.core.text_merge import Keep
from moorage.runtime.workspace import Workspace

T = TypeVar("T")

_SIDES: tuple[Keep, ...] = get_args(Keep)
_SHOWN_FILES = 10
_SHOWN_LINES = 12
_QUESTION = "Keep [c]urrent, [i]ncoming, [b]oth with conflict markers, or change [n]othing? "
_REMEDY = (
    "Nothing was changed. Repeat this with --keep current, --keep incoming, or --keep both for "
    "conflict markers."
)


async def settling(
    work: Callable[[Keep | None], Awaitable[T]], keep: Keep | None, may_ask: bool
) -> T:
    """Do `work`. On a conflict, show it, and do the work again with the side that is chosen."""
    terminal = Terminal(sys.stderr)
    while True:
        try:
            return await work(keep)
        except ConflictError as error:
            if not error.files:
                raise
            show_sides(terminal, error.files)
            if not (may_ask and has_terminal()):
                remedy = "Nothing was changed. Only text can take conflict markers."
                remedy = remedy if keep == "both" else _REMEDY
                raise ConflictError(error.cause, remedy, error.paths, error.files) from error
            if (keep := await _side(terminal)) is None:
                raise ConflictError(error.cause, "Nothing was changed.", error.paths) from error


async def _side(terminal: Terminal) -> Keep | None:
    while (answer := await terminal.ask(_QUESTION)) is not None:
        if answer.lower() in ("n", "no", "nothing"):
            break
        for side in _SIDES:
            if answer.lower() in (side, side[0]):
                return side
    return None


def show_sides(terminal: Terminal, files: Sequence[FileConflict]) -> None:
    for file in files[:_SHOWN_FILES]:
        terminal.line(f"{inert_line(file.path)} {file.reason}:", fg="red", bold=True)
        for sides in file.sides:
            where = "" if sides.line is None else f", line {sides.line}"
            _show_side(terminal, f"current (in the folder{where})", sides.current, "yellow")
            _show_side(terminal, "incoming", sides.incoming, "cyan")
    if len(files) > _SHOWN_FILES:
        terminal.line(f"… and {counted(len(files) - _SHOWN_FILES, 'more file')}", dim=True)


def _show_side(terminal: Terminal, name: str, text: str, colour: str) -> None:
    terminal.line(f"  {name}", dim=True)
    lines = text.removesuffix("\n").split("\n") if text else ["(no lines)"]
    for line in lines[:_SHOWN_LINES]:
        terminal.line("    " + line.removesuffix("\r"), fg=colour)
    if len(lines) > _SHOWN_LINES:
        terminal.line(f"    … {counted(len(lines) - _SHOWN_LINES, 'more line')}", dim=True)


async def offer_kept(terminal: Terminal, workspace: Workspace, effects: EffectsReported) -> None:
    """Say how changes that were not applied still can be."""
    is_here = os.path.realpath(os.curdir) == str(workspace.folder)
    where = "" if is_here else f" -C {shlex.quote(str(workspace.folder))}"
    advice = f"The changes are kept. `moorage apply {effects.execution}{where}` applies them"
    try:
        if effects.outcome == "conflict":
            await workspace.apply(effects.execution, dry_run=True)
    except MoorageError as error:
        if isinstance(error, ConflictError) and error.files:
            show_sides(terminal, error.files)
            advice += ", with --keep current, --keep incoming or --keep both"
    terminal.line(f"{advice}.", dim=True)
