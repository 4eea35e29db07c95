"""Whatever an engine proposes, the markup and the line endings stay. Other parsers judge that."""

import re

import pyromark
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pylatexenc.latexwalker import LatexCharsNode, LatexWalker

from moorage.writing.document import Document
from moorage.writing.edits import replaced, source_edits
from moorage.writing.engine import Replacement
from moorage.writing.language import sentence_ends
from moorage.writing.syntax import latex, markdown, plain

WORDS = [
    "teh ",
    "the ",
    "a",
    "dog",
    " ",
    " ",
    ". ",
    ",",
    "界",
    "🙂",
    "1",
    "\n",
    "\n\n",
    "\r\n",
    "\r",
]
MARKDOWN = [
    *WORDS, *WORDS, "*", "**", "_", "`", "~~", "$", "[", "]", "](u)", "![", "<b>", "</b>",
    "\\", "&amp;", "|", "-", ":", "!", "  \n",
    "\n> ", "\n- ", "\n1. ", "\n# ", "\n```\n", "\n---\n", "\n    ", "\n|a|b|\n|-|-|\n|",
    "[^1]", "\n[dog]: u\n", "[[a]]", "[ ] ", "\n<div>\n", "*the dog*", "[the dog](u)",
]  # fmt: skip
DIALECTS = [
    *MARKDOWN, "\n\n", "\n\n", "{", "}", "{a}", "'", "\n<Tabs>\n", "\n</Tabs>\n", "<Foo a={", "/>",
    "<Code>", "</Code>", "\nimport a from 'b'", "\nexport const a = {", "\n!!! note\n", "\n:   ",
    "\n```{note}\n", "\n:::{code}\n", "\n:::\n", "\n:a: b", "\n$$\n", "\\(", "\\)", "\n% ",
    "<!--", "-->", "<!-- moorage: off -->",
]  # fmt: skip
LATEX = [
    *WORDS[:-1], *WORDS[:-1], "\\emph{teh dog}", "\\cite{teh}", "$teh$", "% teh\n", "\\\\",
    "\\%", "~",
    "\\section{teh a}", "\\LaTeX ", "{the dog}", "\\begin{quote}teh\\end{quote}", "\\item ", "&",
    "\\begin{equation}teh\n\nx\\end{equation}", "\\verb|teh|", "\\[ teh \\]", "\\'e",
]  # fmt: skip
NEW = [
    "",
    "",
    "the",
    "a b",
    " ",
    ",",
    ".",
    "1.",
    "-",
    "*",
    "\n",
    "é",
    ":",
    "!",
    "(",
    "\\",
    "%",
    "+",
]


def texts(pieces):
    return st.lists(st.sampled_from(pieces), min_size=3, max_size=30).map("".join)


def markdown_structure(text):
    options = markdown._OPTIONS | pyromark.Options.ENABLE_GFM
    kept, is_literal = [], False
    for event in pyromark.events(re.sub("\r(?!\n)", "\n", text), options=options):
        if isinstance(event, dict) and "Text" not in event:
            is_literal = "CodeBlock" in str(event.get("Start"))
        if is_literal or not (isinstance(event, dict) and "Text" in event):
            kept.append(event)
    return kept


def latex_structure(text):
    def shape(nodes):
        return [
            describe(node) for node in nodes or () if node and not isinstance(node, LatexCharsNode)
        ]

    def describe(node):
        name = getattr(node, "macroname", None) or getattr(node, "environmentname", None)
        if name in ("cite", "equation", "verb") or hasattr(node, "displaytype"):
            return node.latex_verbatim()
        arguments = getattr(getattr(node, "nodeargd", None), "argnlist", ())
        inside = shape(getattr(node, "nodelist", ()))
        return type(node).__name__, name, getattr(node, "comment", ""), shape(arguments), inside

    return shape(LatexWalker(text).get_latex_nodes()[0])


def check_every_edit(text, scanner, structure, random):
    before = structure(text)
    for start, block in Document.scan(text, scanner).blocks():
        assert text[start:].startswith(block.source)
        for _ in range(12):
            first = random.randint(0, len(block.prose))
            last = min(first + random.choice([0, 1, 3, 4, 8]), len(block.prose))
            if edits := source_edits(block, Replacement(first, last, random.choice(NEW)), scanner):
                after = (
                    text[:start] + replaced(block.source, edits) + text[start + len(block.source) :]
                )
                assert structure(after) == before, after
                assert re.findall("\r\n|\r|\n", after) == re.findall("\r\n|\r|\n", text)


@settings(max_examples=300)
@given(texts(MARKDOWN), st.randoms(use_true_random=True))
def test_no_edit_changes_markdowns_structure(text, random):
    check_every_edit(text, markdown, markdown_structure, random)


@settings(max_examples=100)
@given(texts(LATEX), st.randoms(use_true_random=True))
def test_no_edit_changes_latexs_structure(text, random):
    check_every_edit(text, latex, latex_structure, random)


@given(texts(MARKDOWN), st.randoms(use_true_random=True))
def test_no_edit_empties_a_line_of_plain_text(text, random):
    check_every_edit(text, plain, lambda t: [not line.strip() for line in t.splitlines()], random)


@pytest.mark.parametrize(
    ("scanner", "pieces"),
    [
        (markdown, MARKDOWN),
        (markdown, DIALECTS),
        (latex, [*LATEX, "{", "}", "$", "\\begin{code}", "\\end{code}", "\\iffalse", "\\fi"]),
        (plain, MARKDOWN),
    ],
)
@settings(max_examples=100)
@given(data=st.data())
def test_a_rescan_equals_a_whole_scan(scanner, pieces, data):
    old = "\n\n".join(data.draw(st.lists(texts(pieces), min_size=5, max_size=8)))
    at, cut = data.draw(st.integers(0, len(old))), data.draw(st.integers(0, 4))
    new = old[:at] + data.draw(st.sampled_from(["", *pieces])) + old[at + cut :]
    again = Document.scan(new, scanner, Document.scan(old, scanner))
    assert list(again.blocks()) == list(Document.scan(new, scanner).blocks())
    assert again.is_off("Spelling", len(new)) == Document.scan(new, scanner).is_off(
        "Spelling", len(new)
    )


@pytest.mark.parametrize("scanner", [markdown, latex, plain])
@pytest.mark.parametrize("gap", [" ", "\n"])
def test_an_edit_to_one_huge_paragraph_leaves_most_blocks_alone(scanner, gap):
    text = gap.join(f"This is sentence {n}." for n in range(2000))
    old, new = (
        {block for _, block in Document.scan(each, scanner).blocks()}
        for each in (text, text.replace("sentence 900", "a longer sentence 900"))
    )
    assert max(len(block.prose) for block in old) < 4100
    assert 1 <= len(new - old) <= 3


@pytest.mark.parametrize(
    ("scanner", "text", "prose"),
    [
        (markdown, "> a *b*\r> c `d`", ["a b c \ufffc"]),
        (markdown, "\ufeff+++\na = 1\n+++\n|a|b|\n|-|-|\n|c|d|", ["a", "b", "c", "d"]),
        (markdown, "a <kbd>teh</kbd> b\n\n<div>\nteh\n</div>\n\n    teh", ["a \ufffc b"]),
        (latex, "\\title{x}\n\\begin{document}\nA \\emph{b}~\\cite[p]{c} % d\ne", ["A b \ufffc e"]),
        (
            latex,
            "\\section*[s]{A}B\\label{c} $d$\\[e\\]\n\n\\item[x]F",
            ["A", "B \ufffc\ufffc", "F"],
        ),
        (plain, "a\r\nb\u2028c\n\n- d\n- e", ["a b\u2028c", "d", "e"]),
    ],
)
def test_what_counts_as_prose(scanner, text, prose):
    assert [block.prose.strip() for _, block in Document.scan(text, scanner).blocks()] == prose


def test_a_verb_that_is_not_closed_takes_the_rest_of_its_line():
    [(_, block)] = Document.scan("a \\verb|teh\nb", latex).blocks()
    assert block.prose == "a \ufffc b"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scanner", "text"),
    [
        (markdown, "*" + "a/b `c` " * 60_000 + "x*"),
        (latex, "\\\\[" * 340_000),
        (latex, "".join(f"\\verb{chr(0x20000 + n)}" for n in range(100_000))),
        (markdown, "a `" + " " * 1_000_000 + "b` c"),
        (plain, "a" + "." * 1_000_000),
        (markdown, "<A b {a} \\( " * 80_000),
        (markdown, "a\n\n" + "<Tabs>\n  a\n" * 90_000),
        (plain, "a\n" + "a" * 1_000_000),
    ],
    ids=[
        "verbatim runs",
        "open options",
        "open verbs",
        "spaces",
        "stops",
        "open tags",
        "components",
        "word",
    ],
)
def test_the_largest_source_of_one_repeated_piece_is_got_through(scanner, text):
    """With quadratic work, each of these would outlast the suite's timeout."""
    for _, block in Document.scan(f"Teh {text}", scanner).blocks():
        assert sentence_ends(block.prose)[-1] == len(block.prose)
        source_edits(block, Replacement(0, 3, "The"), scanner)
