"""The slash commands that are about whole sessions, and showing where one left off."""

import asyncio

from moorage.cli.chat.state import ChatState
from moorage.cli.markdown import MarkdownView
from moorage.cli.running import on_interrupt
from moorage.cli.times import local_time
from moorage.cli.usage import describe_usage
from moorage.core import events
from moorage.core.errors import UsageError
from moorage.core.model import Usage
from moorage.core.records import SessionInfo, TurnInfo
from moorage.core.text import counted, inert_line
from moorage.runtime.log.conversation import shortened
from moorage.runtime.workspace import Workspace

_LISTED_SESSIONS = 15
_RECALLED_TURNS = 2
_RECALLED_LENGTH = 1500
_TITLE_WIDTH = 50
_HINTS = {"waiting": "/diff, /approve or /deny", "interrupted": "/resume"}


async def conversations(workspace: Workspace, limit: int, branch: str | None) -> list[SessionInfo]:
    """The newest sessions on `branch` in which the agent has worked, so not a lone `exec`."""
    found: list[SessionInfo] = []
    for info in await workspace.sessions():
        if info.branch == branch and await _agent_turns(workspace, info.id):
            found.append(info)
        if len(found) == limit:
            break
    return found


async def show_end(chat: ChatState) -> None:
    """The last messages and replies of the session, and what it waits for."""
    say = chat.terminal.line
    for turn in reversed((await _agent_turns(chat.workspace, chat.session.id))[:_RECALLED_TURNS]):
        reply, commands = "", 0
        for data in await _events_of(chat, turn):
            if isinstance(data, events.TurnStarted):
                say("> " + shortened(data.input, _RECALLED_LENGTH).replace("\n", "\n  "), dim=True)
            elif isinstance(data, events.TextCompleted):
                reply, commands = data.text or reply, commands + len(data.calls)
        if commands:
            say(f"  … {counted(commands, 'command')}", dim=True)
        (view := MarkdownView(chat.terminal)).add(shortened(reply, _RECALLED_LENGTH))
        view.end()
    for turn in await chat.workspace.turns(chat.session.id, limit=1):
        if turn.state != "completed":
            hint = f": {_HINTS[turn.state]}" if turn.state in _HINTS else ""
            say(f"Last turn: {turn.title} ({turn.state}{hint})", fg="yellow")


async def sessions(chat: ChatState, argument: str) -> None:
    listed = await conversations(
        chat.workspace, _LISTED_SESSIONS, (await chat.session.info()).branch
    )
    if argument:
        numbered = {str(number): info.id for number, info in enumerate(listed, 1)}
        if argument.isdigit() and argument not in numbered:
            raise UsageError(
                f"There is no conversation {inert_line(argument)}.", "/sessions lists them."
            )
        chat.session = await chat.workspace.session(numbered.get(argument, argument))
        chat.terminal.line(f"This is the session {chat.session.id}.")
        await show_end(chat)
        return
    for number, info in enumerate(listed, 1):
        chat.terminal.write(f"{'*' if info.id == chat.session.id else ' '}{number:>3}", fg="yellow")
        chat.terminal.write(f"  {local_time(info.updated_at)}  ", dim=True)
        is_long = len(info.title) > _TITLE_WIDTH
        chat.terminal.write(info.title[:_TITLE_WIDTH] + "…" * is_long + "\n")
    chat.terminal.line(
        "/sessions NUMBER goes on with one." if listed else "There is no conversation yet.",
        dim=True,
    )


async def new(chat: ChatState, argument: str) -> None:
    chat.session = await chat.workspace.new_session(branch=(await chat.session.info()).branch)
    chat.terminal.line("This is a new session.")


async def branch(chat: ChatState, argument: str) -> None:
    """A session cannot move, so going to a branch or back to the folder starts a new one."""
    if argument:
        mode, model = await chat.session.choices()
        name = None if argument == "." else argument
        chat.session = await chat.workspace.new_session(mode=mode, model=model, branch=name)
    name = (await chat.session.info()).branch
    where = f"on the branch {name}" if name else "in the folder itself"
    chat.terminal.line(f"This {'new ' if argument else ''}session works {where}.")
    for info in () if argument else await chat.workspace.branches():
        chat.terminal.line(f"  {info.name}  {counted(info.changes, 'change')} to merge", dim=True)


async def cost(chat: ChatState, argument: str) -> None:
    if (usage := (await chat.session.info()).usage) == Usage():
        chat.terminal.line("No model has reported any tokens in this session.")
        return
    for turn in (await _agent_turns(chat.workspace, chat.session.id))[:1]:
        totals = [
            x.total for x in await _events_of(chat, turn) if isinstance(x, events.UsageReported)
        ]
        if totals:
            chat.terminal.line(f"Last turn: {describe_usage(totals[-1])}")
    chat.terminal.line(f"Session:   {describe_usage(usage)}")


async def compact(chat: ChatState, argument: str) -> None:
    compacting = asyncio.create_task(chat.session.compact(argument))
    with on_interrupt(compacting.cancel):
        await asyncio.wait([compacting])
    if compacting.cancelled():
        chat.terminal.line("Cancelled.", fg="yellow")
    elif compacting.result():
        chat.terminal.line("The model now has a summary in place of the conversation so far.")
    else:
        chat.terminal.line("The conversation is too short for a summary to help.")


async def _agent_turns(workspace: Workspace, session: str) -> list[TurnInfo]:
    return [turn for turn in await workspace.turns(session) if turn.kind == "agent"]


async def _events_of(chat: ChatState, turn: TurnInfo) -> list[object]:
    return [
        each.data async for each in chat.session.events(turn.first_seq - 1) if each.turn == turn.id
    ]
