"""Markdown: CommonMark with tables, footnotes, task lists, math, wiki links and front matter.

An editor does not say which dialect a document is in, so MDX, MkDocs and MyST are read here too.
"""

import re
from typing import Any

from pyromark import Markdown, Options

from moorage.writing.blocks import OBJECT, Chunk, Projector
from moorage.writing.syntax.dialects import CODE_ELEMENT, Masked

MARKUP = frozenset("*_`~$[]<>\\&|#^{}=")

_OPTIONS = (
    Options.ENABLE_TABLES
    | Options.ENABLE_OLD_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_MATH
    | Options.ENABLE_WIKILINKS
)
# Every reference counts as defined, so that no part of a document depends on a distant one.
_PARSER = Markdown(options=_OPTIONS, broken_link_callback=lambda _: ("", ""))
_WITHOUT_REFERENCES = Markdown(options=_OPTIONS)

_FRONT_MATTER = re.compile(
    r"\ufeff?(?:(---|\+\+\+)[ \t]*(?:\r\n|\r|\n)(?![ \t]*[\r\n])"
    r".*?[\r\n](?:\1|\.\.\.)[ \t]*(?:\r\n|\r|\n|\Z))?",
    re.DOTALL,
)
_LONE_CR = re.compile(r"\r(?!\n)")
_CONTINUATION = re.compile(r"(?:\r\n|\r|\n)[ \t>]*")
_AFTER_BLANK_LINE = re.compile(rb"\n[ \t]*\r?\n\Z")
_TAG = re.compile(r"<(?P<slash>/?)(?P<name>[\w.-]*)")
_LEADING_TAG = re.compile(r"^</?[A-Za-z]\w*", re.MULTILINE)
_INLINE = {"Emphasis", "Strong", "Strikethrough", "Link", "Image"}
_OBJECTS = {"Code", "InlineMath", "DisplayMath"}
_FRAGMENTS = {"Heading", "Item", "TableCell", "FootnoteDefinition"}


def body_start(text: str) -> int:
    match = _FRONT_MATTER.match(text)
    return match.end() if match else 0


def scan(text: str) -> list[Chunk]:
    return _Walk(text).chunks()


def structure(source: str) -> object:
    """With references defined and not, and as a list item, whose start is special."""
    # The scan took these tags for inline ones, whatever their names, or this would be no block.
    flat = _LEADING_TAG.sub("<x", _CONTINUATION.sub("\n", source))
    readings = [(_PARSER, flat), (_WITHOUT_REFERENCES, flat), (_PARSER, f"- {flat}")]
    return [list(filter(None, map(_markup, parser.events(text)))) for parser, text in readings]


def _markup(event: Any) -> Any:
    name, content = _named(event)
    if name == "Start" and isinstance(details := _named(content)[1], dict):
        # Such a link's name is its text, which the scan protects where it has to.
        return name if details.get("link_type") == "ShortcutUnknown" else event
    return None if name == "Text" else event


def _named(value: Any) -> tuple[str, Any]:
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


class _Walk:
    def __init__(self, text: str) -> None:
        self._text = text
        # The parser does not take a lone CR for a line ending, which the protocol does.
        self._masked = Masked(_LONE_CR.sub("\n", text) if "\r" in text else text)
        self._parsed = self._masked.text
        self._bytes = self._parsed.encode()
        self._last_byte = self._last_index = 0
        self._projector = Projector(text)
        self._containers: list[str] = []
        self._spans: list[bool] = []  # For each open inline span, whether its text is fixed.
        self._is_in_code_tag = False

    def chunks(self) -> list[Chunk]:
        for event, place in _PARSER.events_with_range(self._parsed):
            name, content = _named(event)
            start, end = place["start"], place["end"]
            if name == "Start":
                self._open(*_named(content), start, end)
            elif name == "End":
                self._close(_named(content)[0], end)
            elif self._containers and self._containers[-1] not in ("CodeBlock", "HtmlBlock"):
                self._inline(name, content, self._index(start), self._index(end))
        for comment in self._masked.comments:
            self._projector.comment(*comment)
        return self._projector.finish()

    def _open(self, tag: str, details: Any, start: int, end: int) -> None:
        if tag in _INLINE:
            self._fixed(self._index(start), self._index(start))
            is_link = tag in ("Link", "Image")
            self._spans.append(is_link and self._names_its_target(details["link_type"], end))
            return
        self._end_block()
        at_line_start = self._bytes[start - 1 : start] == b"\n"
        is_outer_item = self._containers == ["List"] and tag == "Item" and at_line_start
        if (is_outer_item and self._bytes[start] not in b" \t\r\n") or (
            not self._containers
            and _AFTER_BLANK_LINE.search(self._bytes, max(start - 80, 0), start)
        ):
            self._start_chunk(self._index(start))
        self._containers.append(tag)

    def _start_chunk(self, start: int) -> None:
        if not self._masked.is_inside_construct(start):
            self._projector.start_chunk(start)

    def _close(self, tag: str, end: int) -> None:
        if tag in _INLINE:
            self._spans.pop()
            self._fixed(self._index(end), self._index(end))
        else:
            self._end_block()
            self._containers.pop()

    def _names_its_target(self, link_type: Any, end: int) -> bool:
        kind, details = _named(link_type)
        if kind == "WikiLink":
            return not details["has_pothole"]
        if kind == "ShortcutUnknown":  # Before a bracket, it is a link with a malformed target.
            return self._bytes[end : end + 1] != b"("
        return not kind.startswith(("Inline", "Reference"))

    def _inline(self, name: str, content: Any, start: int, end: int) -> None:
        if name == "Text":
            self._words(content, start, end)
        elif name in _OBJECTS:
            self._fixed(start, end, OBJECT)
        elif name in ("SoftBreak", "HardBreak"):
            self._fixed(start, end, " ")
        elif name == "InlineHtml":
            self._fixed(start, end, self._tag(start, end))
        elif name == "FootnoteReference":
            self._fixed(start, end)

    def _tag(self, start: int, end: int) -> str:
        """What a tag reads as. An expression in braces is masked as a tag, so it comes here too."""
        tag = _TAG.match(self._text, start)
        if tag is None:
            return "" if self._text.startswith("{/*", start) else OBJECT
        name, is_empty = tag["name"], self._text.endswith("/>", start, end)
        if name.lower() in ("br", "wbr"):
            return " " if name.lower() == "br" else ""
        if CODE_ELEMENT.fullmatch(name) and not is_empty:
            self._is_in_code_tag = not tag["slash"]
        return OBJECT if is_empty or name.lower() in ("img", "sub") else ""

    def _words(self, content: str, start: int, end: int) -> None:
        text = self._text
        if text[start - 1 : start + 1] == "](" and (close := content.find(")")) > 0:
            self._fixed(start, start + close + 1)
            content, start = content[close + 1 :], start + close + 1
        if text[start - 1 : start] == "\\" and content:  # The escape belongs to the block.
            self._fixed(start - 1, start + 1, content[0])
            content, start = content[1:], start + 1
        if self._is_in_code_tag:
            self._fixed(start, end, OBJECT)
        elif any(self._spans) or content != text[start:end]:
            self._fixed(start, end, content)
        elif content:
            self._projector.prose(start, end, is_nested=bool(self._spans))

    def _fixed(self, start: int, end: int, reads_as: str = "") -> None:
        self._projector.fixed(start, end, reads_as, is_nested=bool(self._spans))

    def _end_block(self) -> None:
        self._is_in_code_tag = False
        self._projector.end_block(is_fragment=not _FRAGMENTS.isdisjoint(self._containers))

    def _index(self, byte: int) -> int:
        """The parser counts UTF-8 bytes. Its events are near each other, so count from the last."""
        if len(self._bytes) == len(self._text):
            return byte
        if byte >= self._last_byte:
            self._last_index += len(self._bytes[self._last_byte : byte].decode())
        else:
            self._last_index -= len(self._bytes[byte : self._last_byte].decode())
        self._last_byte = byte
        return self._last_index
