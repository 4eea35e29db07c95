"""Drawing a model's Markdown as it streams: each block is drawn once the next has begun."""

from typing import Any, ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement
from rich.style import Style
from rich.syntax import Syntax
from rich.theme import Theme

from moorage.cli.terminal import Terminal
from moorage.core.text import inert

# With HTML on, rich would drop text such as `Vec<T>`.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none"})


class _PlainCodeBlock(CodeBlock):
    """With no frame or margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).rstrip()
        text = Syntax("", self.lexer_name, theme="ansi_dark").highlight(code)
        text.rstrip()
        yield from text.render(console, end="\n")


class _LeftHeading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Blocks(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "fence": _PlainCodeBlock,
        "code_block": _PlainCodeBlock,
        "heading_open": _LeftHeading,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(text)


class MarkdownView:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._unfinished = ""
        self._has_drawn = False

    def add(self, text: str) -> None:
        self._unfinished += inert(text.replace("\r", ""))
        if "\n" in text:
            # Half a line could yet turn out to belong to the block before it.
            *lines, rest = self._unfinished.split("\n")
            tokens = _PARSER.parse("\n".join(lines))
            starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
            if len(starts) > 1:
                self._draw("\n".join(lines[: starts[-1]]))
                self._unfinished = "\n".join([*lines[starts[-1] :], rest])
        self._terminal.preview(self._unfinished)

    def end(self) -> None:
        if self._unfinished:
            self._terminal.preview("")
            self._draw(self._unfinished)
        self._unfinished, self._has_drawn = "", False

    def _draw(self, text: str) -> None:
        console = Console(width=self._terminal.width, theme=_THEME)
        lines: list[list[tuple[str, Style | None]]] = [[]]
        for segment in console.render(_Blocks(text)):
            first, *others = segment.text.split("\n")
            lines[-1].append((first, segment.style))
            lines += [[(other, segment.style)] for other in others]
        for line in lines:  # Padding would wrap if the window were made narrower.
            while line and not line[-1][0].strip():
                line.pop()
            if line:
                line[-1] = line[-1][0].rstrip(), line[-1][1]
        filled = [number for number, line in enumerate(lines) if line]
        if not filled:
            return
        self._terminal.end_line()
        for line in [[]] * self._has_drawn + lines[filled[0] : filled[-1] + 1]:
            for piece, style in line:
                self._terminal.write(piece, **_click_style(style))
            self._terminal.write("\n")
        self._has_drawn = True


def _click_style(style: Style | None) -> dict[str, Any]:
    if not style:
        return {}
    names = {
        "bold": "bold",
        "dim": "dim",
        "italic": "italic",
        "underline": "underline",
        "strike": "strikethrough",
    }
    chosen: dict[str, Any] = {
        ours: True for theirs, ours in names.items() if getattr(style, theirs)
    }
    return chosen | ({"fg": style.color.number} if style.color and style.color.number else {})
