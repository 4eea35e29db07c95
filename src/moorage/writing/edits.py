"""From an engine's correction of the prose to the fewest safe edits of the source."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from moorage.writing.blocks import OBJECT, Block
from moorage.writing.engine import Replacement
from moorage.writing.syntax.scanner import Scanner

_TOKEN = re.compile(r"\w[\w\u0300-\u036f]*(?:['\u2019]\w+)*|.", re.DOTALL)
_WORD_CHARACTER = re.compile(rf"[\w\u0300-\u036f{OBJECT}]")
_NEVER_EDITED = re.compile(rf"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff{OBJECT}]")
_MARGINS = re.compile(r"(?:\A|\r\n|\r|\n)[ \t]*|(?<![ \t])[ \t]++(?=[\r\n]|\Z)")


def differences(prose: str, change: Replacement) -> list[Replacement]:
    """The whole words, spaces and marks that `change` really alters."""
    start, end = change.start, change.end
    while _is_inside_word(prose, start):
        start -= 1
    while _is_inside_word(prose, end):
        end += 1
    old = _TOKEN.findall(prose[start:end])
    new = _TOKEN.findall(prose[start : change.start] + change.text + prose[change.end : end])
    offsets = list(accumulate(map(len, old), initial=start))
    return [
        Replacement(offsets[i], offsets[j], "".join(new[k:m]))
        for tag, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        if tag != "equal"
    ]


def replaced(text: str, replacements: Sequence[Replacement]) -> str:
    for each in reversed(replacements):
        text = text[: each.start] + each.text + text[each.end :]
    return text


def source_edits(block: Block, change: Replacement, scanner: Scanner) -> list[Replacement] | None:
    """Edits of `block.source`, in order, or `None` if the change cannot be made safely."""
    if not 0 <= change.start <= change.end <= len(block.prose):
        return None
    shape = _shape(block.source, scanner)
    edits: list[Replacement] = []
    for difference in differences(block.prose, change):
        for edit in _candidates(block, difference, scanner):
            follows = not edits or edit.start > edits[-1].end
            if follows and _shape(replaced(block.source, [*edits, edit]), scanner) == shape:
                edits.append(edit)
                break
        else:
            return None
    return edits or None


def _shape(source: str, scanner: Scanner) -> object:
    return scanner.structure(source), _MARGINS.findall(source), bool(source)


def _candidates(block: Block, difference: Replacement, scanner: Scanner) -> Iterator[Replacement]:
    runs = list(block.editable_runs())
    for each in _equivalents(block.prose, difference):
        touched = block.prose[each.start : each.end] + each.text
        if _NEVER_EDITED.search(touched) or not scanner.MARKUP.isdisjoint(touched):
            continue
        for prose_start, source_start, length in runs:
            if prose_start <= each.start and each.end <= prose_start + length:
                shift = source_start - prose_start
                yield Replacement(each.start + shift, each.end + shift, each.text)


def _equivalents(prose: str, change: Replacement) -> Iterator[Replacement]:
    """A deletion can slide: either word of "the the" may go, with the space on either side."""
    yield change
    if change.text:
        return
    for step in (1, -1):
        start, end = change.start, change.end
        while start + step >= 0 and end + step <= len(prose) and abs(start - change.start) < 80:
            if prose[min(start, start + step)] != prose[min(end, end + step)]:
                break
            start, end = start + step, end + step
            if not _is_inside_word(prose, start) and not _is_inside_word(prose, end):
                yield Replacement(start, end, "")


def _is_inside_word(prose: str, at: int) -> bool:
    return at > 0 and all(_WORD_CHARACTER.match(prose, each) for each in (at - 1, at))
