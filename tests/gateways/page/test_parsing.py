"""The page's own readers of text, on generated input."""

import difflib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

pytestmark = pytest.mark.slow

LINES = st.lists(
    st.sampled_from(["a", "a b", "", "+a", "-- b", "@@ -1 +1 @@", "\\ a", "a 🙂", "a 🙃"])
)
MARKDOWN = st.lists(
    st.sampled_from(
        [
            *"*_`[]()<>|#-\\ \n",
            *(
                "\n\n",
                "![a]",
                "[a]",
                "[a]: ",
                "(data:,a)",
                "(javascript:a)",
                "(//a)",
                "(https://a)",
            ),
            *("<img src=a>", "<a href=a>", "<!--", "&lt;", "&constructor;", "```", "1. ", "- [x] "),
        ]
    ),
    min_size=10,
    max_size=60,
).map("".join)


def module(page, name):
    load = "name => import(new URL(name, document.querySelector('[type=module]').src))"
    return page.evaluate_handle(load, name)


def test_every_row_of_a_diff_has_its_true_number_and_marks_lose_no_text(page):
    hunks = module(page, "review/hunks.js")
    read = """({ hunksOf, changedWords, markedRuns, pairsOf }, text) => {
        const rows = hunksOf(text).flatMap(({ rows }) => rows);
        const spans = changedWords(rows);
        const runs = (row) => markedRuns([{ text: row.text }], spans.get(row) ?? []);
        const marked = rows.map((row) => ({ ...row, runs: runs(row) }));
        return [marked, [0, 1].map((side) => pairsOf(rows).flatMap((pair) => pair[side] ?? []))];
    }"""

    @given(LINES, LINES)
    def check(old, new):
        body = [f"{line}\n" for line in difflib.unified_diff(old, new, lineterm="")][2:]
        rows, columns = hunks.evaluate(read, "".join(body))
        lines = [line for line in body if not line.startswith("@@")]
        for row, line in zip(rows, lines, strict=True):
            for side, text, signs in (("before", old, " -"), ("after", new, " +")):
                assert text[row[side] - 1] == row["text"] if line[0] in signs else not row.get(side)
            pieces = [piece["text"] for run in row["runs"] for piece in run["pieces"]]
            assert "".join(pieces) == row["text"] and all(piece.encode() for piece in pieces)
        for column, signs in zip(columns, (" -", " +"), strict=True):
            assert [row["text"] for row in column] == [x[1:-1] for x in lines if x[0] in signs]

    check()


def test_no_markdown_makes_an_element_that_fetches_or_runs(page):
    markdown = module(page, "ui/markdown.js")
    draw = """async ({ Markdown }, text) => {
        const { h, render } = await import("preact");
        const root = document.createElement("div");
        render(h(Markdown, { text }), root);
        const made = [...root.querySelectorAll(":not(.button, .button *)")];
        return made.map((element) => [element.localName, element.href]);
    }"""
    made = "made.map((element) => [element.localName, element.href])"
    harmless = (
        r"[ap]|blockquote|[bht]r|code|del|div|em|h[2-6]|li|[ou]l|pre|strong|t(able|body|d|h|head)"
    )

    @given(MARKDOWN)
    def check(text):
        for tag, href in markdown.evaluate(draw, text):
            assert re.fullmatch(harmless, tag)
            assert tag != "a" or href.startswith("https://")

    check()

    for text, shown in {
        "~/a to b~c": "~/a to b~c",
        "&copy; &#233; &#x1F642; &amp;lt; &nonsense; `&copy;`": "© é 🙂 &lt; &nonsense; &copy;",
        "- &hearts; a &#x202e;b": r"♥ a \u202eb",
    }.items():
        assert markdown.evaluate(draw.replace(made, "root.textContent"), text) == shown
    assert ["del", None] in markdown.evaluate(draw, "~~gone~~")
