"""The default writing engine on edited prose, on seeded misspellings and on learner English.

    python -m benchmarks.refine_quality [--jfleg DIR/test/test] [--misspellings LIST] [EDITED ...]

Every finding in an edited file (by default, the manual) counts as false, and is printed so that it
can be judged. LIST has a `wrong->right` pair on each line, for one word in a hundred.

JFLEG (Napoles, Sakaguchi and Tetreault, 2017) has learners' sentences, each with four corrections
by people. A token edit is right if any of the four makes it; recall is against the one that agrees
best.
"""

import argparse
import asyncio
import random
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import harper

from benchmarks.measure import Figure, record
from moorage.cli.proofreading.files import syntax_of
from moorage.cli.proofreading.findings import Finding
from moorage.cli.proofreading.fixing import fix
from moorage.cli.proofreading.local import LocalDraft
from moorage.protocols.refine import Coordinates
from moorage.protocols.refine.values import Syntax
from moorage.writing.checker import Checker
from moorage.writing.document import Document
from moorage.writing.edits import replaced
from moorage.writing.engine import Replacement
from moorage.writing.setup import default_checker

MANUAL = sorted((Path(__file__).parent.parent / "docs").glob("*.md"))

_WORD = re.compile(r"[^\W\d_]+(?:['\u2019][^\W\d_]+)?")
_LONE_WORD = re.compile(r"(?<!\S)[A-Za-z][a-z]+(?=[,.;:]?(?:\s|\Z))")


class Score(NamedTuple):
    precision: float
    recall: float

    def __str__(self) -> str:
        f_half = 1.25 * self.precision * self.recall / (0.25 * self.precision + self.recall)
        return f"precision {self.precision:.3f}, recall {self.recall:.3f}, F0.5 {f_half:.3f}"


async def findings_in(checker: Checker, text: str, syntax: Syntax) -> list[Finding]:
    return (await LocalDraft(checker, text, syntax).review()).findings


def prose_words(checker: Checker, text: str, syntax: Syntax = "markdownDocument") -> int:
    document = Document.scan(text, checker.scanner_for(syntax))
    return sum(len(_WORD.findall(block.prose)) for _, block in document.blocks())


async def judge_edited(checker: Checker, paths: Sequence[Path]) -> None:
    words, counts = 0, Counter[str]()
    for path in paths:
        text, syntax = _read(path), syntax_of(path, None)
        words += prose_words(checker, text, syntax)
        for each in await findings_in(checker, text, syntax):
            counts[each.confidence] += 1
            at = Coordinates(text).index(each.location)
            context = " ".join(text[max(at - 30, 0) : at + 40].split())
            change = f"{each.original!r} -> {each.revised!r}"
            print(f"{path.name}:{each.line} {each.rule} {each.confidence} {change}: {context}")
    print(f"In {words:,} edited words: {dict(counts)}")
    record(Figure("Findings in 3,000 edited words", 3000 * counts.total() / words, 1))
    record(Figure("Safe edits in 20,000 edited words", 20_000 * counts["safe"] / words, 1))


async def judge_seeded(checker: Checker, paths: Sequence[Path], listing: Path) -> None:
    misspellings = defaultdict(list)
    for wrong, right in re.findall(r"(?m)^([A-Za-z]+)->([A-Za-z]+)$", _read(listing)):
        if wrong.lower() != right.lower():
            misspellings[right.lower()].append(wrong.lower())
    total, found, right = 0, Counter[str](), Counter[str]()
    for path in paths:
        syntax = syntax_of(path, None)
        text, meant = _seeded(checker, _read(path), syntax, misspellings)
        coordinates, total = Coordinates(text), total + len(meant)
        for each in await findings_in(checker, text, syntax):
            if word := meant.get(coordinates.index(each.location)):
                found[each.confidence] += 1
                right[each.confidence] += each.revised == word
    print(f"Of {total:,} seeded misspellings: found {dict(found)}, right first {dict(right)}")
    record(Figure("Seeded misspellings found", found.total() / total, 0.9, at_least=True))


def _seeded(
    checker: Checker, text: str, syntax: Syntax, misspellings: Mapping[str, Sequence[str]]
) -> tuple[str, dict[int, str]]:
    """The text with misspellings, and the word that was meant at each of their places."""
    places = defaultdict(list)
    for origin, block in Document.scan(text, checker.scanner_for(syntax)).blocks():
        for word in _LONE_WORD.finditer(block.source):
            if any(at <= word.start() < at + length for _, at, length in block.runs):
                places[word[0]].append(origin + word.start())
    # Drawn by word, not by place, or most would be slips for "the" and "and".
    chance, words = random.Random(1), [word for word in places if word.lower() in misspellings]
    wanted = min(prose_words(checker, text, syntax) // 100, len(words))
    chosen = sorted((chance.choice(places[word]), word) for word in chance.sample(words, wanted))
    changes, meant, shift = [], {}, 0
    for at, word in chosen:
        wrong = chance.choice(misspellings[word.lower()])
        changes.append(Replacement(at, at + len(word), wrong.title() if word.istitle() else wrong))
        meant[at + shift] = word
        shift += len(wrong) - len(word)
    return replaced(text, changes), meant


async def learner_scores(checker: Checker, stem: Path) -> tuple[Score, Score]:
    """Of `--fix`, then of Harper's first suggestions."""
    sentences = _sentences(stem.with_suffix(".src"))
    references = list(
        zip(*(_sentences(stem.with_suffix(f".ref{n}")) for n in range(4)), strict=True)
    )
    drafts = [LocalDraft(checker, sentence, "plainText") for sentence in sentences]
    for draft in drafts:
        await fix(draft, "clear")
    linter = harper.Linter()
    ours, alone = [each.text for each in drafts], [_by_harper(linter, each) for each in sentences]
    return _score(sentences, references, ours), _score(sentences, references, alone)


def _by_harper(linter: harper.Linter, text: str) -> str:
    lints = linter.lint(text, language="plaintext")
    for lint in sorted(lints, key=lambda each: -each.span.start):
        for first in lint.suggestions[:1]:
            text = linter.apply_suggestion(text, lint, first)
    return text


def _read(path: Path) -> str:
    return path.read_bytes().decode("utf-8-sig")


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


def _score(sentences: list[str], references: Sequence[Sequence[str]], results: list[str]) -> Score:
    right = proposed = found = wanted = 0
    for sentence, corrections, result in zip(sentences, references, results, strict=True):
        made = _token_edits(sentence, result)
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
    parser.add_argument("--misspellings", type=Path, help="Seed the edited files from this list.")
    parser.add_argument("edited", nargs="*", type=Path, default=MANUAL)
    arguments = parser.parse_args()
    async with aclosing(default_checker()) as checker:
        await judge_edited(checker, arguments.edited)
        if arguments.misspellings:
            await judge_seeded(checker, arguments.edited, arguments.misspellings)
        if arguments.jfleg:
            ours, alone = await learner_scores(checker, arguments.jfleg)
            print(f"Learner English\n  Moorage {ours}\n  Harper  {alone}")
            record(Figure("Learner English: precision", ours.precision, 0.8, at_least=True))
            record(Figure("Learner English: recall", ours.recall, 0.26, at_least=True))


if __name__ == "__main__":
    asyncio.run(main())
