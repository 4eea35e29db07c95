"""Plain text: paragraphs between blank lines, and list items. Lines of code are left out."""

import re

from moorage.writing.blocks import OBJECT, Chunk, Projector
from moorage.writing.switches import is_switch

MARKUP = frozenset[str]()

_LINE = re.compile(
    r"(?P<indent>[ \t>]*)(?P<bullet>(?:[-*+•]|\d{1,3}[.)])[ \t]+)?"
    r"(?P<text>[^\r\n]*)(?:\r\n|\r|\n|\Z)"
)
# A prompt, an assignment, a call that starts the line, a brace that ends it, or an import.
_CODE = re.compile(
    r"\$ |(?:(?:const|let|var|export|def|class|fn|func) )?[\w.\[\]-]++(?:\(|[ \t]*[-+:<>~]?==?[^=])"
    r"|#include\b|import [\w.]+\Z|from [\w.]+ import |.*[{}][;,)]*\Z"
)


def body_start(text: str) -> int:
    return int(text.startswith("\ufeff"))


def scan(text: str) -> list[Chunk]:
    projector = Projector(text)
    is_item, prose_end = False, None
    for line in _LINE.finditer(text):
        content = line["text"].rstrip(" \t")
        if not content or line["bullet"]:
            projector.end_block(is_fragment=is_item)
            is_item, prose_end = bool(content), None
        if not content:
            continue
        start = line.start("text")
        if prose_end is None:
            projector.start_chunk(line.start())
        else:
            projector.fixed(prose_end, start, " ")
        prose_end = start + len(content)
        projector.comment(start, prose_end)
        if _CODE.match(content) or line["indent"].endswith(">>> ") or is_switch(content):
            projector.fixed(start, prose_end, OBJECT)
        else:
            projector.prose(start, prose_end)
    projector.end_block(is_fragment=is_item)
    return projector.finish()


def structure(source: str) -> object:
    return [
        (line["indent"], line["bullet"], bool(line["text"].strip()))
        for line in _LINE.finditer(source)
    ]
