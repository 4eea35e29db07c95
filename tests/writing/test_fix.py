"""`--fix` on documents that are put together from parts whose nature is known.

In a part, `@` marks a misspelling in prose, and `#!` the same letters where they are not prose. So
the right result is known without asking the scanner.
"""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.cli.proofreading.fixing import fix
from moorage.cli.proofreading.local import LocalDraft
from moorage.writing.checker import Checker
from moorage.writing.engines.replacements import ReplacementEngine

MARKDOWN, LATEX, PLAIN = "markdownDocumentHardLineBreaks", "latexDocument", "plainText"

# `%s` stands for a sentence, which has inline parts of its own.
BLOCKS = {
    MARKDOWN: [
        "%s", "# %s", "> %s", "- %s", "| A | B |\n|---|---|\n| The @ | `#!` |",
        "```js\nconst #! = 1\n\n#!\n```", "~~~\nimport { #!\n~~~",
        "Code:\n\n    #! here\n\n    <Tabs>\n    #!",
        "<!-- #!\n\n#! -->", "<pre>\n#!\n\n#!\n</pre>", "$$\n#!\n\n- #!\n$$", "\\[\n#!\n\\]",
        "[ref]: https://example.org/#! '#!'", "{% highlight c %}\nint #!\n\n#!\n{% endhighlight %}",
        # MDX
        'import { #! } from "./data"', "import #! from 'x'\nimport {\n  a,\n\n#!\n} from 'y'",
        "export const meta = {\n  title: 'A }',\n\n  #! : 1,\n}",
        "export function F() {\n  let #!\n\n  return <p>Don't #!</p>\n}",
        '<Aside title="#!">\n%s\n</Aside>', "<Aside>The @ here.</Aside>", "<Note>\n\n%s\n\n</Note>",
        "<Tabs items={['#!',\n\n '#!']}>\n  <Tabs.Item>\n    %s\n\n    ```\n    #!\n\n    #!\n"
        "    ```\n  </Tabs.Item>\n</Tabs>",
        "<CodeBlock>\n  let #! = 1\n\n#!\n</CodeBlock>", "{items.map(#! => {\n\nreturn #!\n})}",
        "{/* #!\n\n#! */}",
        "<Chart\n  data={#!}\n\n  #!\n/>",
        # MkDocs
        '!!! #! "The @"\n    %s',
        "!!! note\n\n    %s\n\n    ```\n    #!\n\n    ```\n\n        #!\n\n    %s",
        '???+ tip\n    !!! note\n        %s', '=== "Tab"\n\n\t%s', "::: #!\n    handler: #!",
        '--8<-- "#!"',
        "/// note | The @\n%s\n///", "Term\n:   %s",
        # MyST, Docusaurus and Pandoc
        "```{note}\n:class: #!\n%s\n```",
        "````{admonition} The @\n---\nname: #!\n---\n%s\n\n```\n#!\n```\n````",
        "```{code-block} python\n#!\n```", "```{unknown}\nThe #! here.\n```",
        "````md\n```{note}\n#!\n```\n````",
        ":::{warning}\n%s\n:::", ":::{code-cell}\n#!\n\n#!\n:::", ":::tip[The @]\n%s\n:::",
        "::: {.#!}\n%s\n:::",
        "(#!)=", "% #!",
    ],
    LATEX: [
        "%s", "\\section{The @}\\label{#!}", "\\begin{itemize}\n\\item[#!] %s\n\\end{itemize}",
        "\\begin{theorem}\n%s\n\\end{theorem}", "\\begin{figure}[#!]\\caption{The @}\\end{figure}",
        "\\begin{code}\n#! = 1\n\n#!\n\\end{code}", "\\begin{verbatim}\n#! % {\n\\end{verbatim}",
        "\\begin{unknown}\n\\begin{unknown}#!\\end{unknown}\n\nThe #! here.\n\\end{unknown}",
        "\\[ #! \\]", "% #!", "\\iffalse \\ifx ab #! \\fi\n\n#! \\fi", "\\newcommand{\\a}\n  {#!}",
        "\\input #!", "<<a>>=\n#!\n\n#!\n@@",
    ],
    PLAIN: ["%s", "- %s", "> %s", "$ grep #! here", "total = #! + 1", "if (#! > 1) {", ">>> #!"],
}  # fmt: skip
INLINE = {
    MARKDOWN: [
        "`#!`", "``a ` #!``", "$#!$", "\\( #! \\)", "[the @](#!)", "*the @*", "<kbd>#!</kbd>",
        "<https://a.org/#!>",
        "{#!}", "{a ? {b: #! } : '}' + #! }", "{{ #! }}", "{ref}`#!`", "<Badge text={1 + #! } />",
        '<a title="#!">the @</a>', "<Code>a #! b</Code>", "<!-- #! -->", "[[#!]]",
    ],
    LATEX: [
        "$#!$", "\\cite{#!}", "\\emph{the @}", "\\texttt{#!}", "{\\tt a #! b}", "\\verb+a #! b+",
        "|a #! b|",
        "\\lstinline[a]!a #! b!", "\\mintinline{c}{#! %}", "\\href{a%20#!}{the @}", "\\url{a%#!}",
        "``the @''", "\\unknown{a #! b}", "a\\_#!",
    ],
    PLAIN: ['"the @"'],
}  # fmt: skip
EVERYWHERE = ["the @", "words", "🙂 café", "~/a/#!", "a_#!", "--#!=1", "https://example.org/#!"]
PREAMBLES = {
    MARKDOWN: ["", "---\ntitle: #!\n---\n"],
    LATEX: ["", "\\documentclass{a}\n#!\n\\begin{document}\n"],
    PLAIN: [""],
}


@st.composite
def templates(draw, syntax):
    shared = [each for each in EVERYWHERE if syntax == PLAIN or each[0] not in "~-"]
    parts = st.lists(st.sampled_from(INLINE[syntax] + shared), max_size=3)
    blocks = []
    for block in draw(st.lists(st.sampled_from(BLOCKS[syntax]), min_size=1, max_size=6)):
        while "%s" in block:
            block = block.replace("%s", " or ".join(["It has the @", *draw(parts), "more."]), 1)
        blocks.append(block)
    text = draw(st.sampled_from(PREAMBLES[syntax])) + "\n\n".join(blocks)
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


def spelled(template, word):
    return "@".join(
        each.replace("@", word) for each in template.replace("#!", "adress").split("@@")
    )


def check(checker, template, syntax):
    draft = LocalDraft(checker, spelled(template, "adress"), syntax)
    asyncio.run(fix(draft, "clear"))
    assert draft.text == spelled(template, "address")


@pytest.fixture(scope="module")
def eager():
    """It corrects the word wherever it is shown it, so only the scanner stands in its way."""
    return Checker([ReplacementEngine(lambda: {"adress": "address"}, stands_alone=True)])


@pytest.mark.parametrize("syntax", BLOCKS)
def test_each_part_alone(eager, syntax):
    for block in BLOCKS[syntax]:
        check(eager, block.replace("%s", "It has the @.") + "\n\nThe last @.", syntax)
    for part in INLINE[syntax]:
        check(eager, f"It has {part} and the @.", syntax)


@pytest.mark.parametrize("syntax", BLOCKS)
@given(data=st.data())
def test_fix_corrects_all_prose_and_changes_no_other_byte(eager, syntax, data):
    check(eager, data.draw(templates(syntax)), syntax)


@pytest.mark.slow
@pytest.mark.parametrize("syntax", BLOCKS)
@settings(max_examples=400)
@given(data=st.data())
def test_so_does_the_real_engine(harper, syntax, data):
    check(harper, data.draw(templates(syntax)), syntax)


def test_an_mdx_file_keeps_its_identifier_and_loses_its_typo(harper):
    check(harper, 'import { #! } from "./data"\n\n<Aside>\nSend it to the @.\n</Aside>\n', MARKDOWN)


@pytest.mark.parametrize(
    ("syntax", "template"),
    [
        (MARKDOWN, "!!! note\n    Send it to the @.\n"),
        (LATEX, "\\begin{code}\nmain = #! teh teh\n\\end{code}\nSend it to the @.\n"),
    ],
)
def test_only_the_prose_of_a_container_has_findings(harper, syntax, template):
    review = asyncio.run(LocalDraft(harper, spelled(template, "adress"), syntax).review())
    assert [(each.original, each.line) for each in review.findings] == [
        ("adress", template.count("\n"))
    ]


async def test_fixes_that_undo_each_other_come_to_an_end():
    table = {"one": "two", "two": "one", "a": "a a"}
    draft = LocalDraft(
        Checker([ReplacementEngine(lambda: table, stands_alone=True)]), "a one\ntwo", PLAIN
    )
    assert (await fix(draft, "clear"), draft.text) == (3, "a a two\none")


@pytest.mark.parametrize(
    ("syntax", "template"),
    [
        (MARKDOWN, "@\n\n<!-- moorage: off -->\n#!\n\n<!-- Moorage: ON -->\n\n@"),
        (MARKDOWN, "{/* moorage: off dictionary, AnA */}\n\n#!\n\n{/* moorage: on AnA */}\n\n#!"),
        (MARKDOWN, "<!-- moorage: off -->\n#!\n<!-- moorage: on Dictionary -->\n@"),
        (MARKDOWN, "<!-- moorage: off Spelling -->\n@"),
        (MARKDOWN, "@\nA #! <!-- moorage: ignore -->\n@"),
        (MARKDOWN, "<!-- moorage: ignore -->\r\n\r\nA #!\r\n@"),
        (MARKDOWN, "`<!-- moorage: off -->` @\n\n```\n<!-- moorage: off -->\n```\n@"),
        (LATEX, "% moorage: off\n\\begin{document}\n#!\n% moorage: on\n@\n#! % moorage: ignore\n@"),
        (LATEX, "\\begin{verbatim}\n% moorage: off\n\\end{verbatim}\n@"),
        (PLAIN, "@\n# moorage: off\n#!\n\n# moorage: on\n@"),
    ],
)
def test_a_comment_turns_rules_off(eager, syntax, template):
    check(eager, template, syntax)
