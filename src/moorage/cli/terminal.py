"""Writing to a terminal, or to whatever stands in its place, and asking it a question."""

import asyncio
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, ClassVar, Protocol, TextIO

import click
import msgspec

from moorage.core.text import inert


class Overlay(Protocol):
    """Something that is kept at the bottom of the screen, such as the chat's prompt."""

    def write(self, text: str) -> None:
        """Put text above it."""

    def preview(self, text: str) -> None:
        """Show text until the next call."""

    def suspended(self) -> AbstractAsyncContextManager[None]:
        """Leave the screen and the keyboard to others."""


class Terminal:
    """Everything written is made inert, so text from a model or a file cannot steer the screen."""

    overlay: ClassVar[Overlay | None] = None
    """A process has one screen, however many streams write to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._is_screen = stream.isatty()
        self._has_colour = self._is_screen and not os.environ.get("NO_COLOR")
        self._is_mid_line = False

    def write(self, text: str, **style: Any) -> None:
        if not text:
            return
        encoding = self._stream.encoding or "utf-8"
        shown = inert(text.replace("\r\n", "\n")).encode(encoding, "replace").decode(encoding)
        styled = click.style(shown, **style) if style and self._has_colour else shown
        if self.overlay and self._is_screen:
            self.overlay.write(styled)
        else:
            self._stream.write(styled)
            self._stream.flush()
        self._is_mid_line = not text.endswith("\n")

    @property
    def width(self) -> int:
        return (self._is_screen and os.get_terminal_size(self._stream.fileno()).columns) or 80

    @property
    def can_preview(self) -> bool:
        return self._is_screen and self.overlay is not None

    def preview(self, text: str) -> None:
        """Show text that is not finished, if there is a place from which it can be taken back."""
        if self.overlay and self._is_screen:
            self.overlay.preview(inert(text).expandtabs(4))

    def end_line(self) -> None:
        if self._is_mid_line:
            self.write("\n")

    def line(self, text: str = "", **style: Any) -> None:
        self.end_line()
        self.write(text, **style)
        self.write("\n")

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        """The first row is the heading."""
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for number, row in enumerate(rows):
            self.line("  ".join(map(str.ljust, row, widths)).rstrip(), bold=number == 0)

    async def ask(self, question: str) -> str | None:
        """One line from standard input, or `None` at its end."""
        async with self.overlay.suspended() if self.overlay else nullcontext():
            return await self._ask(question)

    async def _ask(self, question: str) -> str | None:
        import termios

        # Keys pressed before the question was on the screen must not answer it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        self.end_line()
        self.write(question, bold=True)
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(sys.stdin, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(sys.stdin)
        answer = os.read(sys.stdin.fileno(), 4096).decode(errors="replace")
        self._is_mid_line = not answer.endswith("\n")
        return answer.strip() if answer else None


def has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()
