"""The default writing engine against Harper alone, on edited prose and on learner English.

    python -m benchmarks.refine_quality [--jfleg DIR/test/test] [EDITED.md ...]

Every finding in an edited file (by default, the manual) counts as false. JFLEG (Napoles, Sakaguchi
and Tetreault, 2017) has learners' sentences, each with four corrections by people. A token edit is
right if any of the four makes it; recall is against the one that agrees best.
"""

import argparse
import asyncio
import re
from collections.abc import Sequence
from contextlib import aclosing
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import harper

from benchmarks.measure import Figure, record
from moorage.protocols.refine.values import Syntax
from moorage.writing.checker import Checker, Job
from moorage.writing.document import Document
from moorage.writing.edits import replaced
from moorage.writing.engine import Replacement
from moorage.writing.setup import default_checker

MANUAL = sorted((Path(__file__).parent.parent / "docs").glob("*.md"))


class Score(NamedTuple):
    precision: float
    recall: float

    def __str__(self) -> str:
        f_half = 1.25 * self.precision * self.recall / (0.25 * self.precision + self.recall)
        return f"precision {self.precision:.3f}, recall {self.recall:.3f}, F0.5 {f_half:.3f}"


async def our_edits(checker: Checker, text: str, syntax: Syntax) -> list[list[Replacement]]:
    scanner = checker.scanner_for(syntax)
    return [
        [Replacement(start + edit.start, start + edit.end, edit.text) for edit in finding.edits]
        for start, block in Document.scan(text, scanner).blocks()
        for engine in checker.engines
        for finding in (await checker.review(Job(engine, scanner, block, None))).findings
    ]


def harpers_edits(linter: harper.Linter, text: str, language: str) -> list[list[Replacement]]:
    edits = []
    for lint in linter.lint(text, language=language):
        for first in lint.suggestions[:1]:
            inserts = first.kind == harper.SuggestionKind.INSERT_AFTER
            start = lint.span.end if inserts else lint.span.start
            edits.append([Replacement(start, lint.span.end, first.replacement_text)])
    return edits


def prose_words(checker: Checker, text: str) -> int:
    document = Document.scan(text, checker.scanner_for("markdownDocument"))
    return sum(len(re.findall(r"[^\W\d_]+", block.prose)) for _, block in document.blocks())


async def learner_scores(checker: Checker, stem: Path) -> tuple[Score, Score]:
    """Ours, then Harper's."""
    sentences = _sentences(stem.with_suffix(".src"))
    references = list(
        zip(*(_sentences(stem.with_suffix(f".ref{n}")) for n in range(4)), strict=True)
    )
    linter = harper.Linter()
    ours = [await our_edits(checker, sentence, "plainText") for sentence in sentences]
    alone = [harpers_edits(linter, sentence, "plaintext") for sentence in sentences]
    return _score(sentences, references, ours), _score(sentences, references, alone)


def _sentences(path: Path) -> list[str]:
    """The corpus is tokenised, which no checker expects."""
    joined = re.sub(r" (n't|'s|'re|'m|'ve|'ll|'d|[,.;:!?)])", r"\1", path.read_text())
    return [line.strip().replace("( ", "(") for line in joined.splitlines()]


def _token_edits(old: str, new: str) -> set[tuple[int, int, tuple[str, ...]]]:
    a, b = (re.findall(r"\w+(?:'\w+)?|\S", text) for text in (old, new))
    edits = set()
    for tag, i, j, k, m in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        if tag != "equal" and j - i == m - k:
            edits |= {(i + n, i + n + 1, (b[k + n],)) for n in range(j - i)}
        elif tag != "equal":
            edits.add((i, j, tuple(b[k:m])))
    return edits


def _score(
    sentences: list[str],
    references: Sequence[Sequence[str]],
    suggestions: list[list[list[Replacement]]],
) -> Score:
    right = proposed = found = wanted = 0
    for sentence, corrections, each in zip(sentences, references, suggestions, strict=True):
        made = {edit for one in each for edit in _token_edits(sentence, replaced(sentence, one))}
        golds = [_token_edits(sentence, correction) for correction in corrections]
        closest = max(golds, key=lambda gold: (len(gold & made), -len(gold)))
        right += len(made & set().union(*golds))
        proposed += len(made)
        found += len(made & closest)
        wanted += len(closest)
    return Score(right / proposed, found / wanted)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jfleg", type=Path, help="A split's files without their extension.")
    parser.add_argument("edited", nargs="*", type=Path, default=MANUAL)
    arguments = parser.parse_args()
    async with aclosing(default_checker()) as checker:
        if texts := [path.read_text() for path in arguments.edited]:
            words, ours, linter = sum(prose_words(checker, t) for t in texts), 0, harper.Linter()
            for text in texts:
                for edits in await our_edits(checker, text, "markdownDocument"):
                    ours += 1
                    print("; ".join(f"{text[e.start : e.end]} -> {e.text}" for e in edits))
            alone = sum(len(harpers_edits(linter, text, "markdown")) for text in texts)
            print(f"In {words:,} edited words:")
            record(Figure("False findings in 3,000 words", 3000 * ours / words, 5))
            record(Figure("… Harper alone", 3000 * alone / words))
        if arguments.jfleg:
            scores = await learner_scores(checker, arguments.jfleg)
            print("Learner English\n  Moorage {}\n  Harper  {}".format(*scores))
            for name, value, harpers in zip(Score._fields, *scores, strict=True):
                record(Figure(f"Learner English: {name}", value, harpers, at_least=True))


if __name__ == "__main__":
    asyncio.run(main())
