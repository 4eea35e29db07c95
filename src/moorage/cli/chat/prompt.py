"""The line on which a person types. It stays below the output, even while a turn runs."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.application.current import set_app
from prompt_toolkit.completion import Completer
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples, to_formatted_text
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output.vt100 import Vt100_Output

from moorage.cli.chat.mentions import is_completable
from moorage.cli.terminal import Terminal
from moorage.core.text import inert

_PREVIEW_ROWS = 8
_BUSY = "Working. Type to steer, or press Esc to interrupt."


class Prompt:
    """Enter sends. Alt-Enter, or a backslash before Enter, begins a new line. Ctrl-D ends.

    While it is open it is the `Terminal.overlay`, so that all output goes above it.
    """

    def __init__(self, history: Path, completer: Completer, interrupt: Callable[[], None]) -> None:
        self.messages = asyncio.Queue[str | None]()
        """What has been sent. `None` is the end of the input."""
        self._interrupt = interrupt
        self._loop = asyncio.get_running_loop()
        self._is_busy = self._is_suspended = False
        self._partial_line = self._preview = ""
        output = Vt100_Output.from_pty(sys.stderr)
        # A terminal's answer about its cursor could arrive as the answer to an approval.
        output.enable_cpr = False
        history.touch(mode=0o600)
        self._session: PromptSession[str] = PromptSession(
            self._heading,
            multiline=True,
            prompt_continuation="  ",
            key_bindings=self._keys(),
            history=FileHistory(history),
            completer=completer,
            complete_while_typing=Condition(self._is_completable),
            erase_when_done=True,
            output=output,
        )
        self._app = self._session.app
        # How long Esc waits in case it is the start of another key.
        self._app.ttimeoutlen, self._app.timeoutlen = 0.05, 0.2

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        reading = asyncio.create_task(self._read())
        Terminal.overlay = self
        try:
            yield
        finally:
            Terminal.overlay = None
            reading.cancel()
            await asyncio.wait([reading])
            self._print(self._partial_line)

    @contextmanager
    def busy(self) -> Iterator[None]:
        self._is_busy = True
        self._app.invalidate()
        try:
            yield
        finally:
            self._is_busy = False
            self.preview("")

    def write(self, text: str) -> None:
        if threading.current_thread() is not threading.main_thread():
            self._loop.call_soon_threadsafe(self.write, text)
        elif self._is_suspended:
            self._print(text)
        else:
            lines, newline, self._partial_line = (self._partial_line + text).rpartition("\n")
            self._print_above(lines + newline)

    def preview(self, text: str) -> None:
        self._preview = text.rstrip("\n")
        self._app.invalidate()

    @asynccontextmanager
    async def suspended(self) -> AsyncIterator[None]:
        with set_app(self._app):
            async with in_terminal():
                self._print(self._partial_line)
                self._is_suspended, self._partial_line = True, ""
                try:
                    yield
                finally:
                    self._is_suspended = False

    async def _read(self) -> None:
        try:
            # The command's own handler of SIGINT must survive the prompt.
            await self._app.run_async(handle_sigint=False, set_exception_handler=False)
        except EOFError:
            self._interrupt()  # The terminal has gone.
        finally:
            self.messages.put_nowait(None)

    def _print_above(self, lines: str) -> None:
        if lines and self._app.is_running:
            self._app.renderer.erase()
        self._print(lines)
        self._app.invalidate()

    def _print(self, text: str) -> None:
        sys.stderr.write(text)
        sys.stderr.flush()

    def _heading(self) -> StyleAndTextTuples:
        size = self._app.output.get_size()
        rows = max(min(_PREVIEW_ROWS, size.rows // 3), 1)
        heading: StyleAndTextTuples = []
        # The styles of a streamed line take more characters than its words do.
        pieces = to_formatted_text(ANSI(self._partial_line[-rows * size.columns * 8 :]))
        shown = [
            *pieces[-rows * size.columns :],
            *[("", each) for each in self._preview[-rows * size.columns :]],
        ]
        wrapped: list[StyleAndTextTuples] = [[]]
        for piece in shown:
            if piece[1] == "\n" or len(wrapped[-1]) >= size.columns - 1:
                wrapped.append([])
            if piece[1] != "\n":
                wrapped[-1].append(piece)
        for row in wrapped[-rows:] if shown else ():
            heading += [*row, ("", "\n")]
        if self._is_busy:
            heading.append(("fg:ansibrightblack", f"{_BUSY[: size.columns - 1]}\n"))
        return [*heading, ("bold", "> ")]

    def _is_completable(self) -> bool:
        return is_completable(self._session.default_buffer.document.text_before_cursor)

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter", filter=~is_searching)
        def send(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if buffer.document.text_before_cursor.endswith("\\"):
                buffer.delete_before_cursor()
                buffer.newline(copy_margin=False)
            elif text := buffer.text.strip():
                buffer.reset(append_to_history=True)
                self._print_above("> " + inert(text).replace("\n", "\n  ") + "\n")
                self.messages.put_nowait(text)

        @keys.add("escape", "enter")
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.newline(copy_margin=False)

        @keys.add("escape")
        def escape(event: KeyPressEvent) -> None:
            if event.current_buffer.complete_state:
                event.current_buffer.cancel_completion()
            else:
                self._interrupt()

        @keys.add("c-c")
        def interrupt_or_clear(event: KeyPressEvent) -> None:
            if self._is_busy:
                self._interrupt()
            else:
                event.current_buffer.reset()

        @keys.add("c-d", filter=Condition(lambda: not self._session.default_buffer.text))
        def leave(event: KeyPressEvent) -> None:
            self.messages.put_nowait(None)

        return keys
