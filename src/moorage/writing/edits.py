"""From an engine's correction of the prose to the fewest safe edits of the source."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from moorage.writing.blocks import OBJECT, Block, Run
from moorage.writing.engine import Replacement
from moorage.writing.syntax.scanner import Scanner

_TOKEN = re.compile(r"\w[\w\u0300-\u036f]*(?:['\u2019]\w+)*|.", re.DOTALL)
_WORD_CHARACTER = re.compile(rf"[\w\u0300-\u036f{OBJECT}]")
_NEVER_EDITED = re.compile(rf"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff{OBJECT}]")
# Inside a word, these are one character or none to a reader. Any other gap is markup.
_CHARACTERS = re.compile(r"(?:[^\x00-\x7f]|&#?\w+;|<wbr ?/?>|\\[-/]|\{\})+")
_LAST_WORD = re.compile(r"(?:\w+|\S)[ \t]*\Z")
_FIRST_WORD = re.compile(r"[ \t]*(?:\w+|\S)")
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
        for more in _candidates(block, difference, scanner):
            follows = not edits or more[0].start > edits[-1].end
            if follows and _shape(replaced(block.source, edits + more), scanner) == shape:
                edits += more
                break
        else:
            return None
    return edits or None


def source_span(block: Block, change: Replacement, edits: Sequence[Replacement]) -> tuple[int, int]:
    """What to show of a change that has these edits: whole words, and never nothing."""
    start, end = edits[0].start, edits[-1].end
    for word in differences(block.prose, change):
        for prose_start, source_start, length in block.runs if word.text else ():
            if word.start < prose_start + length and prose_start < word.end:
                start = min(start, source_start + max(word.start - prose_start, 0))
                end = max(end, source_start + min(word.end - prose_start, length))
    if start == end:
        if before := _LAST_WORD.search(block.source, max(start - 40, 0), start):
            start = before.start()
        elif after := _FIRST_WORD.match(block.source, end):
            end = after.end()
    return start, end


def _shape(source: str, scanner: Scanner) -> object:
    return scanner.structure(source), _MARGINS.findall(source), bool(source)


def _candidates(
    block: Block, difference: Replacement, scanner: Scanner
) -> Iterator[list[Replacement]]:
    runs = list(block.editable_runs())
    for each in _equivalents(block.prose, difference):
        touched = block.prose[each.start : each.end] + each.text
        if _NEVER_EDITED.search(touched) or not scanner.MARKUP.isdisjoint(touched):
            continue
        for prose_start, source_start, length in runs:
            if prose_start <= each.start and each.end <= prose_start + length:
                shift = source_start - prose_start
                yield [Replacement(each.start + shift, each.end + shift, each.text)]
        if each.text and (parts := _around_characters(block, runs, each)):
            yield parts


def _around_characters(block: Block, runs: list[Run], word: Replacement) -> list[Replacement]:
    """Edits for a word that holds a soft hyphen, an entity or the like, which stays in place."""
    runs = [r for r in runs if word.start < r.prose_start + r.length and r.prose_start < word.end]
    gaps = [block.source[a.source_start + a.length : b.source_start] for a, b in pairwise(runs)]
    if not gaps or not all(map(_CHARACTERS.fullmatch, gaps)):
        return []
    old, edits, written = block.prose[word.start : word.end], [], ""
    in_new, done = _alignment(old, word.text), 0
    for prose_start, source_start, length in runs:
        start = max(prose_start - word.start, 0)
        end = min(prose_start + length - word.start, len(old))
        text, shift = word.text[in_new[start] : in_new[end]], source_start - prose_start
        if text != old[start:end]:
            edits.append(Replacement(word.start + start + shift, word.start + end + shift, text))
        written, done = written + old[done:start] + text, end
    return edits if written + old[done:] == word.text else []


def _alignment(old: str, new: str) -> list[int]:
    """For each place between two characters of `old`, the matching place in `new`."""
    places = [0] * (len(old) + 1)
    for _, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        places[i:j] = (min(k + step, m) for step in range(j - i))
    return [0, *places[1:-1], len(new)]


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
