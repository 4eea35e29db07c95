"""The slash commands. To add one, write its function and give it a row in `COMMANDS`."""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple, cast

from moorage.cli.chat import history_commands as history
from moorage.cli.chat import session_commands
from moorage.cli.chat.state import ChatState
from moorage.core.errors import UsageError
from moorage.core.results import Mode
from moorage.runtime.control.turn_handle import Turn

_COMMAND = re.compile(r"(/[a-z]+)(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
_ALIASES = {"/exit": "/quit"}


class SlashCommand(NamedTuple):
    """`run` gets the text after the name, and may return a turn for the chat to show.

    `argument` describes that text for /help. A command without one refuses any text.
    """

    run: Callable[[ChatState, str], Awaitable[Turn | None]]
    summary: str
    argument: str = ""


def is_slash_command(message: str) -> bool:
    return _COMMAND.fullmatch(message) is not None


async def run_slash_command(chat: ChatState, message: str) -> Turn | None:
    parts = _COMMAND.fullmatch(message)
    assert parts is not None
    name, argument = parts[1].lower(), (parts[2] or "").strip()
    if (command := COMMANDS.get(_ALIASES.get(name, name))) is None:
        raise UsageError(f"There is no command {name}.", "/help lists them.")
    if argument and not command.argument:
        raise UsageError(f"{name} takes no argument, so nothing was done.", f"Type {name} alone.")
    return await command.run(chat, argument)


async def _deny(chat: ChatState, argument: str) -> Turn:
    approval = await chat.workspace.approval(None, await chat.deciding())
    return await chat.workspace.decide(approval.id, approved=False, reason=argument)


async def _resume(chat: ChatState, argument: str) -> Turn:
    return await chat.session.resume()


async def _mode(chat: ChatState, argument: str) -> None:
    if argument:
        await chat.session.configure(mode=cast(Mode, argument.lower()))
    chat.terminal.line(f"Mode: {(await chat.session.choices())[0]}")


async def _model(chat: ChatState, argument: str) -> None:
    if argument:
        await chat.session.configure(model=argument)
    chat.terminal.line(f"Model: {await chat.session.model_name()}")


async def _exec(chat: ChatState, argument: str) -> Turn:
    return await chat.session.start_bash(argument)


async def _help(chat: ChatState, argument: str) -> None:
    usages = {name: f"{name} {command.argument}" for name, command in COMMANDS.items()}
    width = max(map(len, usages.values())) + 2
    for name, command in COMMANDS.items():
        chat.terminal.line(f"{usages[name]:<{width}}{command.summary}")
    chat.terminal.line("/undo, /approve, /apply and /merge also take --only PATH and --keep SIDE.")
    chat.terminal.line("@PATH completes with Tab, and attaches the file if it is an image.")


async def _quit(chat: ChatState, argument: str) -> None:
    chat.is_over = True


COMMANDS = {
    "/undo": SlashCommand(history.undo, "Take back a turn, by default the newest", "[TURN]"),
    "/redo": SlashCommand(history.redo, "Put it there again", "[TURN]"),
    "/restore": SlashCommand(history.restore, "Revert this session's later turns", "TURN"),
    "/diff": SlashCommand(history.diff, "Show what is pending, or else the newest changes", "[ID]"),
    "/log": SlashCommand(history.log, "List this session's turns", "[PATH]"),
    "/approve": SlashCommand(history.approve, "Apply what is waiting for approval", "[ID]"),
    "/deny": SlashCommand(_deny, "Refuse what is waiting for approval", "[REASON]"),
    "/apply": SlashCommand(history.apply, "Apply changes that were kept", "ID"),
    "/resume": SlashCommand(_resume, "Go on with an interrupted turn"),
    "/mode": SlashCommand(_mode, "Show or set the mode: read-only, ask, auto or trust", "[MODE]"),
    "/model": SlashCommand(_model, "Show or set the model", "[MODEL]"),
    "/exec": SlashCommand(_exec, "Run a command of your own as a transaction", "COMMAND"),
    "/new": SlashCommand(session_commands.new, "Start a new session"),
    "/branch": SlashCommand(
        session_commands.branch, "List branches, or start on one (. is the folder)", "[NAME]"
    ),
    "/merge": SlashCommand(history.merge, "Merge a branch, by default this session's", "[NAME]"),
    "/sessions": SlashCommand(
        session_commands.sessions, "List conversations, or go on with one", "[NUMBER]"
    ),
    "/cost": SlashCommand(session_commands.cost, "Show the tokens and the money that were used"),
    "/compact": SlashCommand(
        session_commands.compact, "Summarise the conversation for the model", "[FOCUS]"
    ),
    "/help": SlashCommand(_help, "Show this list"),
    "/quit": SlashCommand(_quit, "Leave, as Ctrl-D does"),
}
