"""The chat's loop: read a message, act on it, and show the turn that it starts."""

import asyncio
import sys
from collections import deque

from moorage.app.home import find_home
from moorage.cli.attending import Attendant
from moorage.cli.chat.mentions import ChatCompleter, mentioned_images
from moorage.cli.chat.piped import piped_messages
from moorage.cli.chat.prompt import Prompt
from moorage.cli.chat.session_commands import conversations, show_end
from moorage.cli.chat.slash_commands import COMMANDS, is_slash_command, run_slash_command
from moorage.cli.chat.state import ChatState
from moorage.cli.options import Options
from moorage.cli.running import interrupter
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, has_terminal
from moorage.core.errors import MoorageError
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace


async def converse(options: Options, workspace: Workspace) -> Status:
    """With a pipe, return how the last message went. A person has seen that for themselves."""
    terminal = Terminal(sys.stderr if options.as_json else sys.stdout)
    chat = ChatState(options, workspace, await _session(options, workspace), terminal)
    if options.as_json or not has_terminal():
        return await _with_a_pipe(chat)
    await _with_a_person(chat)
    return Status.DONE


async def _session(options: Options, workspace: Workspace) -> Session:
    if options.newest and (found := await conversations(workspace, 1, options.branch)):
        return await workspace.session(found[0].id)
    return await options.chosen_or_new_session(workspace)


async def _with_a_pipe(chat: ChatState) -> Status:
    status = Status.DONE
    async for message in piped_messages():
        if not message.strip():
            continue
        outcome = await _handle(chat, message.strip())
        if chat.is_over:
            break
        if (status := outcome) == Status.CANCELLED:
            break
    return status


async def _with_a_person(chat: ChatState) -> None:
    (mode, _), say = await chat.session.choices(), chat.terminal.line
    where = f" on the branch {name}" if (name := (await chat.session.info()).branch) else ""
    say(f"{chat.workspace.folder}{where}, in {mode} mode.", bold=True)
    say("/help lists the commands. Alt-Enter begins a new line, and Ctrl-D leaves.", dim=True)
    await show_end(chat)
    summaries = {name: command.summary for name, command in COMMANDS.items()}
    completer = ChatCompleter(chat.workspace.folder, summaries)
    prompt = Prompt(find_home() / "chat-history", completer, interrupter())
    held: deque[str | None] = deque()
    async with prompt.opened():
        while not chat.is_over and (
            message := held.popleft() if held else await prompt.messages.get()
        ):
            is_over = asyncio.Event()
            listening = asyncio.create_task(_listen(chat, prompt, held, is_over))
            try:
                with prompt.busy():
                    await _handle(chat, message)
            finally:
                is_over.set()
                await listening


async def _listen(
    chat: ChatState, prompt: Prompt, held: deque[str | None], is_over: asyncio.Event
) -> None:
    """Steer the running turn with what is typed. What cannot steer it is `held` for afterwards."""
    ending = asyncio.create_task(is_over.wait())
    while not ending.done():
        typing = asyncio.create_task(prompt.messages.get())
        await asyncio.wait([typing, ending], return_when=asyncio.FIRST_COMPLETED)
        if typing.cancel():
            return
        message = typing.result()
        try:
            if message is None or is_slash_command(message) or not await _steer(chat, message):
                held.append(message)
        except MoorageError as error:
            _show_error(error)


async def _steer(chat: ChatState, message: str) -> bool:
    images = mentioned_images(message, chat.workspace.folder)
    return await chat.session.steer(message, images=images) is not None


async def _handle(chat: ChatState, message: str) -> Status:
    try:
        if is_slash_command(message):
            turn = await run_slash_command(chat, message)
        else:
            images = mentioned_images(message, chat.workspace.folder)
            turn = await chat.session.start(message, images=images)
        if turn and turn.id != chat.merge:
            chat.merge = None
        attendant = Attendant(chat.options, chat.workspace)
        return (await attendant.attend(turn))[1] if turn else Status.DONE
    except MoorageError as error:
        _show_error(error)
        return Status.FAILED


def _show_error(error: MoorageError) -> None:
    Terminal(sys.stderr).line(f"Error: {error}", fg="red")
