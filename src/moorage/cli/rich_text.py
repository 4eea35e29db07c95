"""Drawing RipDock's Rich Text v1 as it streams. Whatever else there is stays as it was written."""

import re
from typing import Any

from moorage.cli.terminal import Terminal

_SPAN = re.compile(
    r"`(?P<code>[^`]+)`|(?P<url>https?://\S+)|\*\*(?P<bold>\S(?:[^*]{0,999}?\S)?)\*\*"
    r"|\b__(?P<underline>\S(?:[^_]{0,999}?\S)?)__\b|\*(?P<italic>[^\s*](?:[^*]{0,999}?[^\s*])?)\*"
)
_STYLES: dict[str | None, dict[str, Any]] = {
    "code": {"fg": "cyan"},
    "url": {"fg": "blue"},
    "bold": {"bold": True},
    "underline": {"underline": True},
    "italic": {"italic": True},
}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_BULLET = re.compile(r"^(\s*)[-*+] ")
_PLAIN_START = re.compile(r"[^*_`]*\s")


class RichTextView:
    """Plain words are shown at once. From its first mark on, a line waits for its end."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._waiting = ""
        self._is_mid_line = False
        self._fence: str | None = None

    def add(self, text: str) -> None:
        *lines, self._waiting = (self._waiting + text).split("\n")
        for line in lines:
            self._draw(line.removesuffix("\r"))
        starts_plainly = self._is_mid_line or self._waiting[:1].isalnum()
        if self._fence is None and starts_plainly and (plain := _PLAIN_START.match(self._waiting)):
            self._spans(plain[0])
            self._waiting, self._is_mid_line = self._waiting[plain.end() :], True

    def end(self) -> None:
        if self._waiting or self._is_mid_line:
            self.add("\n")
        self._fence = None

    def _draw(self, line: str) -> None:
        write = self._terminal.write
        if self._is_mid_line:
            self._spans(line)
        elif line.startswith("```") and "`" not in line[3:]:
            self._fence = line[3:].strip() if self._fence is None else None
            return
        elif self._fence is not None:  # Nothing is added, so that it can be copied.
            write(line, fg=_DIFF_COLOURS.get(line[:1]) if self._fence == "diff" else "cyan")
        elif line.startswith(">"):
            write("│ ", dim=True)
            self._spans(line[1:].removeprefix(" "))
        else:
            self._spans(_BULLET.sub(r"\1• ", line))
        write("\n")
        self._is_mid_line = False

    def _spans(self, text: str) -> None:
        done = 0
        for span in _SPAN.finditer(text):
            self._terminal.write(text[done : span.start()])
            self._terminal.write(span[span.lastgroup or 0], **_STYLES[span.lastgroup])
            done = span.end()
        self._terminal.write(text[done:])
