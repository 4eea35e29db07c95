"""Chatting with a remote agent through the RipDock App."""

import asyncio
import json
import os
import select
import shlex
import sys
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread

import msgspec

from moorage.cli.remote_display import UpdateDisplay
from moorage.cli.running import on_interrupt
from moorage.cli.status import Status
from moorage.core.errors import StateError, UsageError
from moorage.core.text import inert_line
from moorage.gateways.ripdock.questions import ends_in_question
from moorage.protocols import ripdock
from moorage.protocols.ripdock import App, RipDockError
from moorage.protocols.ripdock import messages as m

_OWN_COMMANDS = {
    ":file PATH TEXT": "Send a JPEG, PNG or PDF file with a message",
    ":set [KEY [VALUE]]": "List the settings, change one, or run an action",
    ":title": "Ask the Runtime to name this conversation",
    ":quit": "Leave. Ctrl-D does too, and Ctrl-C stops an answer",
}


async def exchange(
    app: App, display: UpdateDisplay, conversation: str, text: str, file: Path | None = None
) -> Status:
    """One message and its answer. Only a Moorage Runtime can be seen to wait for approval."""
    answer: list[str] = []
    stopping: list[asyncio.Task[None]] = []
    with on_interrupt(lambda: stopping.append(asyncio.create_task(app.cancel(conversation)))):
        try:
            async for update in app.ask(conversation, text, file):
                display.show(update)
                if isinstance(update, ripdock.TextAdded):
                    answer.append(update.text)
        finally:
            display.end()
            await asyncio.gather(*stopping, return_exceptions=True)
    if stopping:
        return Status.CANCELLED
    return Status.WAITING if ends_in_question("".join(answer)) else Status.DONE


class RemoteChat:
    """Lines can be sent at any time, since some Runtimes ask in the middle of an answer."""

    def __init__(self, app: App, display: UpdateDisplay, conversation: str | None) -> None:
        self._app = app
        self._display = display
        self._conversation = conversation
        self._is_answering = False

    async def run(self) -> None:
        terminal, app = self._display.terminal, self._app
        commands = " ".join(command.display for command in app.commands[:12])
        terminal.line(f"{inert_line(app.agent.display_name)}. Commands: {commands} :help", dim=True)
        if self._conversation:
            self._display.past(await app.sync(self._conversation))
        watching, typing = asyncio.create_task(self._watch()), asyncio.create_task(self._type())
        try:
            for ended in (await asyncio.wait([watching, typing], return_when="FIRST_COMPLETED"))[0]:
                ended.result()
        finally:
            watching.cancel()
            typing.cancel()
            await asyncio.gather(watching, typing, return_exceptions=True)

    async def _watch(self) -> None:
        with self._app.updates() as updates:
            async for update in updates:
                if getattr(update, "conversation", None) in (None, self._conversation):
                    self._display.show(update)
                    if isinstance(update, ripdock.Completed | ripdock.Failed):
                        self._is_answering = False
                        self._display.prompt()

    async def _type(self) -> None:
        lines: asyncio.Queue[str | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        loop.add_reader(sys.stdin, lambda: lines.put_nowait(_typed()))
        try:
            self._display.prompt()
            while True:
                with on_interrupt(lambda: lines.put_nowait(None)):
                    line = await lines.get()
                if line == "" or (line or "").strip() == ":quit":
                    return
                try:
                    await self._obey(line and line.strip())
                except (RipDockError, StateError, UsageError) as error:
                    self._display.warn(error)
                if not self._is_answering:
                    self._display.prompt()
        finally:
            loop.remove_reader(sys.stdin)

    async def _obey(self, line: str | None) -> None:
        """`None` is Ctrl-C."""
        app, say = self._app, self._display.terminal.line
        name, _, rest = (line or "").partition(" ")
        if line is None and self._conversation:
            await app.cancel(self._conversation)
        elif name == ":set":
            await self._set(*rest.split(maxsplit=1))
        elif name == ":title":
            say(await app.generate_title(self._conversation or ""))
        elif name == ":file":
            try:
                path, *words = shlex.split(rest)
            except ValueError:
                raise UsageError("Write :file PATH TEXT.") from None
            await self._send(" ".join(words) or "Here is a file.", Path(path).expanduser())
        elif name == ":help":
            theirs = {f"{c.display} {c.argument_hint or ''}": c.description for c in app.commands}
            for usage, description in (theirs | _OWN_COMMANDS).items():
                say(f"{inert_line(usage):<22} {inert_line(description)}")
        elif line:
            await self._send(line, None)

    async def _send(self, text: str, file: Path | None) -> None:
        self._conversation = self._conversation or await self._app.create()
        await self._app.send(self._conversation, text, file)
        self._is_answering = True

    async def _set(self, key: str | None = None, text: str | None = None) -> None:
        settings = [s for s in self._app.settings if not getattr(s, "developer_only", False)]
        if key is None:
            for setting in settings:
                shown = "(action)" if setting.type == "action" else json.dumps(setting.default)
                self._display.terminal.line(inert_line(f"{setting.key} {shown}: {setting.label}"))
        elif text is None:
            await self._app.configure(actions=[key])
        else:
            value: m.SettingValue = text
            if any(s.key == key and s.type in ("boolean", "number") for s in settings):
                with suppress(ValueError):
                    value = msgspec.json.decode(text.lower(), type=bool | int | float)
            await self._app.configure({key: value})


def _typed() -> str:
    """A line, or all of a paste. Empty at the end of input."""
    data = os.read(sys.stdin.fileno(), 1 << 16)
    while data and select.select([sys.stdin], [], [], 0.01)[0]:
        if not (more := os.read(sys.stdin.fileno(), 1 << 16)):
            break
        data += more
    return data.decode(errors="replace")


async def lines_of_input() -> AsyncIterator[str]:
    """Those that are not blank. A thread that exit does not wait for reads them, one at a time."""
    while True:
        line: Future[bytes] = Future()
        Thread(target=_read_line, args=(line,), daemon=True).start()
        if not (data := await asyncio.wrap_future(line)):
            return
        if text := data.decode("utf-8-sig", "replace").strip():
            yield text


def _read_line(into: Future[bytes]) -> None:
    if into.set_running_or_notify_cancel():
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as source:
            into.set_result(source.readline())
