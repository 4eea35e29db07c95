"""An interactive conversation, and its slash commands."""

import re
import sys
from typing import cast

from moorage.app.home import find_home
from moorage.cli.attending import Attendant
from moorage.cli.history import show_diff, show_log, show_reversal
from moorage.cli.options import Options
from moorage.cli.reading import piped_messages, typed_messages
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, has_terminal
from moorage.core.errors import MoorageError, UsageError
from moorage.core.results import Mode
from moorage.runtime.control.turn_handle import Turn
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace

COMMANDS = {
    "/undo": "Take back the newest turn that changed something",
    "/redo": "Put it there again",
    "/diff": "Show what is pending, or else the newest changes",
    "/log": "List this session's turns",
    "/approve": "Apply what is waiting for approval; add an ID to choose",
    "/deny": "Drop it; add a reason if you like",
    "/resume": "Go on with an interrupted turn",
    "/mode": "Show the mode, or set it: read-only, ask, auto or trust",
    "/model": "Show the model, or set it",
    "/exec": "Run a command of your own as a transaction",
    "/new": "Start a new session",
    "/help": "Show this list",
    "/quit": "Leave, as Ctrl-D does",
}
_COMMAND = re.compile(r"(/[a-z]+)(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)


class Chat:
    _session: Session

    def __init__(self, options: Options, workspace: Workspace) -> None:
        self._options = options
        self._workspace = workspace
        self._terminal = Terminal(sys.stderr if options.as_json else sys.stdout)
        self._status = Status.DONE

    async def converse(self) -> Status:
        """With a pipe, return how the last message went. A person has seen that for themselves."""
        self._session = await self._options.chosen_or_new_session(self._workspace)
        is_typed = has_terminal() and not self._options.as_json
        if is_typed:
            await self._greet()
            messages = typed_messages(find_home() / "chat-history", COMMANDS)
        else:
            messages = piped_messages()
        async for message in messages:
            if message.strip().lower() in ("/quit", "/exit"):
                break
            try:
                await self._handle(message.strip())
            except MoorageError as error:
                Terminal(sys.stderr).line(f"Error: {error}", fg="red")
                self._status = Status.FAILED
            if self._status == Status.CANCELLED and not is_typed:
                break
        return Status.DONE if is_typed else self._status

    async def _greet(self) -> None:
        (mode, _), say = await self._session.choices(), self._terminal.line
        say(f"{self._workspace.folder}, in {mode} mode.", bold=True)
        say("/help lists the commands. Alt-Enter begins a new line, and Ctrl-D leaves.", dim=True)
        for turn in await self._workspace.turns(self._session.id, limit=1):
            hint = {"waiting": "/diff, /approve or /deny", "interrupted": "/resume"}.get(turn.state)
            say(f"Last turn: {turn.title}" + (f" ({turn.state}: {hint})" if hint else ""))

    async def _handle(self, message: str) -> None:
        if not message:
            return
        self._status = Status.DONE
        if command := _COMMAND.fullmatch(message):
            await self._obey(command[1].lower(), (command[2] or "").strip())
        else:
            await self._attend(await self._session.start(message))

    async def _obey(self, name: str, argument: str) -> None:
        workspace, session, terminal = self._workspace, self._session, self._terminal
        match name:
            case "/undo" | "/redo":
                reversal = await (session.undo() if name == "/undo" else session.redo())
                await show_reversal(terminal, workspace, reversal)
            case "/diff":
                await show_diff(terminal, workspace, argument or None, session.id)
            case "/log":
                await show_log(terminal, workspace, await workspace.turns(session.id, limit=20))
            case "/approve" | "/deny":
                await self._decide(name == "/approve", argument)
            case "/resume":
                await self._attend(await session.resume())
            case "/exec":
                await self._attend(await session.start_bash(argument))
            case "/mode":
                if argument:
                    await session.configure(mode=cast(Mode, argument.lower()))
                terminal.line(f"Mode: {(await session.choices())[0]}")
            case "/model":
                if argument:
                    await session.configure(model=argument)
                terminal.line(f"Model: {await session.model_name()}")
            case "/new":
                self._session = await workspace.new_session()
                terminal.line("This is a new session.")
            case "/help":
                terminal.line("\n".join(f"{key:<10}{text}" for key, text in COMMANDS.items()))
            case _:
                raise UsageError(f"There is no command {name}.", "/help lists them.")

    async def _decide(self, approved: bool, argument: str) -> None:
        """After /approve comes an ID, if anything, so "/approve not yet" approves nothing."""
        id, reason = (argument or None, "") if approved else (None, argument)
        approval = await self._workspace.approval(id, self._session.id)
        turn = await self._workspace.decide(approval.id, approved=approved, reason=reason)
        await self._attend(turn)

    async def _attend(self, turn: Turn) -> None:
        _, self._status = await Attendant(self._options, self._workspace).attend(turn)
