"""Writing to a terminal, or to whatever stands in its place, and asking it a question."""

import asyncio
import os
import sys
from typing import Any, TextIO

import click
import msgspec

from moorage.core.text import inert


class Terminal:
    """Everything written is made inert, so text from a model or a file cannot steer the screen."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._has_colour = stream.isatty() and not os.environ.get("NO_COLOR")
        self._is_mid_line = False

    def write(self, text: str, **style: Any) -> None:
        if not text:
            return
        encoding = self._stream.encoding or "utf-8"
        shown = inert(text.replace("\r\n", "\n")).encode(encoding, "replace").decode(encoding)
        self._stream.write(click.style(shown, **style) if style and self._has_colour else shown)
        self._stream.flush()
        self._is_mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._is_mid_line:
            self.write("\n")

    def line(self, text: str = "", **style: Any) -> None:
        self.end_line()
        self.write(text, **style)
        self.write("\n")

    async def ask(self, question: str) -> str | None:
        """One line from standard input, or `None` at its end."""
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
