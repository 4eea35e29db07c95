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


def test_every_row_of_a_diff_has_its_true_number_and_spans_split_no_character(page):
    hunks = module(page, "review/hunks.js")

    @given(LINES, LINES)
    def check(old, new):
        body = [f"{line}\n" for line in difflib.unified_diff(old, new, lineterm="")][2:]
        rows = hunks.evaluate("(m, text) => m.markSpans(m.rowsOf(text))", "".join(body))
        assert len(rows) == len(body)
        for row, line in zip(rows, body, strict=True):
            for side, lines, signs in (("before", old, " -"), ("after", new, " +")):
                assert (
                    lines[row[side] - 1] == row["text"] if line[0] in signs else not row.get(side)
                )
            for edge in row.get("span", ()):
                assert row["text"].startswith(
                    row["text"].encode("utf-16-le")[: edge * 2].decode("utf-16-le")
                )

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
    harmless = (
        r"[ap]|blockquote|[bht]r|code|del|div|em|h[2-6]|li|[ou]l|pre|strong|t(able|body|d|h|head)"
    )

    @given(MARKDOWN)
    def check(text):
        for tag, href in markdown.evaluate(draw, text):
            assert re.fullmatch(harmless, tag)
            assert tag != "a" or href.startswith("https://")

    check()
