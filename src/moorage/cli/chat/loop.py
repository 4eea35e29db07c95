"""The chat's loop: read a message, act on it, and show the turn that it starts."""

import sys

from moorage.app.home import find_home
from moorage.cli.attending import Attendant
from moorage.cli.chat.reading import piped_messages, typed_messages
from moorage.cli.chat.slash_commands import COMMANDS, is_slash_command, run_slash_command
from moorage.cli.chat.state import ChatState
from moorage.cli.options import Options
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, has_terminal
from moorage.core.errors import MoorageError
from moorage.runtime.workspace import Workspace


async def converse(options: Options, workspace: Workspace) -> Status:
    """With a pipe, return how the last message went. A person has seen that for themselves."""
    terminal = Terminal(sys.stderr if options.as_json else sys.stdout)
    chat = ChatState(workspace, await options.chosen_or_new_session(workspace), terminal)
    is_typed = has_terminal() and not options.as_json
    if is_typed:
        await _greet(chat)
        summaries = {name: command.summary for name, command in COMMANDS.items()}
        messages = typed_messages(find_home() / "chat-history", summaries)
    else:
        messages = piped_messages()
    status = Status.DONE
    async for message in messages:
        if not message.strip():
            continue
        outcome = await _handle(options, chat, message.strip())
        if chat.is_over:
            break
        status = outcome
        if status == Status.CANCELLED and not is_typed:
            break
    return Status.DONE if is_typed else status


async def _greet(chat: ChatState) -> None:
    (mode, _), say = await chat.session.choices(), chat.terminal.line
    say(f"{chat.workspace.folder}, in {mode} mode.", bold=True)
    say("/help lists the commands. Alt-Enter begins a new line, and Ctrl-D leaves.", dim=True)
    for turn in await chat.workspace.turns(chat.session.id, limit=1):
        hint = {"waiting": "/diff, /approve or /deny", "interrupted": "/resume"}.get(turn.state)
        say(f"Last turn: {turn.title}" + (f" ({turn.state}: {hint})" if hint else ""))


async def _handle(options: Options, chat: ChatState, message: str) -> Status:
    try:
        if is_slash_command(message):
            turn = await run_slash_command(chat, message)
        else:
            turn = await chat.session.start(message)
        return (await Attendant(options, chat.workspace).attend(turn))[1] if turn else Status.DONE
    except MoorageError as error:
        Terminal(sys.stderr).line(f"Error: {error}", fg="red")
        return Status.FAILED
