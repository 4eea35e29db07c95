"""What the built-in engine finds, what it leaves alone, and how sure it is."""

import pytest

from moorage.cli.proofreading.fixing import fix
from moorage.cli.proofreading.local import LocalDraft
from moorage.writing.english.lexicon import Lexicon

MARKDOWN, LATEX, PLAIN = "markdownDocumentHardLineBreaks", "latexDocument", "plainText"


@pytest.fixture
def findings(harper):
    async def run(text, syntax=MARKDOWN, language=None):
        return (await LocalDraft(harper, text, syntax, language).review()).findings

    return run


@pytest.fixture
def fixed(harper):
    async def run(text, syntax=MARKDOWN, least="clear"):
        await fix(draft := LocalDraft(harper, text, syntax), least)
        return draft.text

    return run


@pytest.mark.parametrize(
    "text",
    [
        "Vitamin A is good.",
        "See Appendix A of the paper.",
        "Plan A ended well, and type A influenza is rare.",
        "A is a set. A and B overlap. A applies to both.",
        "Let a equal b, where a is odd and a exceeds zero.",
        "Use the -a option, as in case (a) above.",
        "For each i in the list, the index i is even: (i) first, (ii) second.",
        "It is an honourable trade and an historic day.",
        "The map is total iff the set is finite.",
        "A comonad on a poset reads stdin, takes a mutex and walks a trie or a deque.",
        "The filesystem is unpapered, lossless and dispatchable.",
        "We thank Mr. Smyth, Awodey and Shulman, and use Kubernetes.",
        "# Pey Lian Lim\n\nSet 'cindent' and call ADDMOD, which is infeasibly slow on omic data.",
        "Press [U]pdate to raise the priority(ies).",
        "Set $adress, @adress, adress.py, ADRESS_ID, myAdress and adress().",
        "He said that that was that, and he had had enough of Walla Walla.",
        "Both *and* and *or* are operators.",
        "Programs are usually quite simple, and this leads to improved results.",
        "It sorts from low to high. Thus we are done. However hard it is, try.",
        "We compare two car parks. Why should users care? The number of students is high.",
        "It was against the will of the people, and his will of iron.",
        "The political will of elected leaders is weak, and by God's will of old it stays so.",
        "This keyword is used for while loops, and the other comes after while blocks.",
        "The syntax for while and until loops is simple, for while it is short, it is clear.",
        "Run this:\n\n```\nls\n```\n\nand then look at the list that it prints.",
    ],
)
async def test_correct_text_has_no_finding(findings, text):
    assert await findings(text) == []


@pytest.mark.parametrize(
    ("syntax", "gap"),
    [
        *((syntax, gap) for syntax in (MARKDOWN, LATEX, PLAIN) for gap in "\u00ad\u200b"),
        *((MARKDOWN, gap) for gap in ("\u2060", "\u200d", "&shy;", "&#173;", "&#x200B;", "<wbr>")),
        (LATEX, "\\-"),
    ],
)
async def test_what_a_reader_cannot_see_neither_splits_a_word_nor_hides_an_error(
    findings, fixed, syntax, gap
):
    right = "The com|mit|tee did re|cei|ve sep|arate notes.".replace("|", gap)
    wrong = "The com|mit|tee did re|cie|ve sep|erate notes.".replace("|", gap)
    assert await findings(right, syntax) == []
    assert [each.original for each in await findings(wrong, syntax)] == [
        f"re{gap}cie{gap}ve",
        f"sep{gap}erate",
    ]
    assert await fixed(wrong, syntax) == right


@pytest.mark.parametrize(
    ("syntax", "space"),
    [(PLAIN, "\u00a0"), (MARKDOWN, "\u202f"), (MARKDOWN, "&nbsp;"), (LATEX, "~")],
)
async def test_a_no_break_space_parts_words_and_stays(fixed, syntax, space):
    wrong = "We gave teh|dog a|apple and the|the bone.".replace("|", space)
    assert await fixed(wrong, syntax) == "We gave the|dog an|apple and the|bone.".replace(
        "|", space
    )


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("I definatly like the wheather here.", "I definitely like the weather here."),
        ("I do not know wheather he is here.", "I do not know whether he is here."),
        ("# Teh Goverment in Febuary", "# The Government in February"),
        ("We met in Amercia, at the Univeristy.", "We met in America, at the University."),
        ("This is very IMPORTENT to us.", "This is very IMPORTANT to us."),
        ("We dont know if it’s teh adress.", "We don’t know if it’s the address."),
        ("It isn&rsquo;t teh caf&eacute;.", "It isn&rsquo;t the caf&eacute;."),
        ("We ate a aplle and alot of bread.", "We ate an apple and a lot of bread."),
        ("It took a hour with an useful tool.", "It took an hour with a useful tool."),
        (
            "Its a dog, and i think it wagged it's tail.",
            "It's a dog, and I think it wagged its tail.",
        ),
        ("A apple fell from the tree.", "An apple fell from the tree."),
        ("He could of gone, but I cant go.", "He could have gone, but I can't go."),
        (
            "It will of left by then. Tom must of known.",
            "It will have left by then. Tom must have known.",
        ),
        (
            "He left for while and came back. We waited for while.",
            "He left for a while and came back. We waited for a while.",
        ),
        ("We have two car.", "We have two cars."),
        ("He can makes it.", "He can make it."),
        ("The dogs is hungry. There is many bones.", "The dogs are hungry. There are many bones."),
        ("However the plan failed.", "However, the plan failed."),
        (
            "It ended.\n\nthier house was the last one on the road.",
            "It ended.\n\nTheir house was the last one on the road.",
        ),
    ],
)
async def test_a_clear_correction_is_applied(fixed, wrong, right):
    assert await fixed(wrong) == right


async def test_a_guess_carries_its_alternatives_and_is_not_applied(findings, fixed):
    text = "The fox jumsp over the dog."
    (finding,) = await findings(text)
    assert (finding.confidence, {finding.revised, *finding.alternatives}) == (
        "guess",
        {"jumps", "jump"},
    )
    assert await fixed(text) == text


async def test_only_the_surest_kinds_are_safe(fixed):
    text = "He go to the the shop for a apple in Amercia."
    assert await fixed(text, least="safe") == "He go to the shop for an apple in Amercia."
    assert await fixed("We did not recieve two car.", least="safe") == "We did not receive two car."


async def test_a_word_that_a_document_keeps_using_is_a_term(findings):
    sentence = "The whiskers are counted by the inumber of each file. "
    assert [each.original for each in await findings(sentence)] == ["inumber"]
    assert await findings(5 * sentence) == []
    assert len(await findings(5 * "We did not recieve it. ")) == 5


@pytest.mark.parametrize(("language", "right"), [("en-US", "behavior"), ("en-GB", "behaviour")])
async def test_a_correction_is_in_the_chosen_dialect(findings, language, right):
    (finding,) = await findings("The behavoir of its colour and color.", MARKDOWN, language)
    assert finding.revised == right


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (
            "# Adresse\n\n- Funktion\n- Instalation\n\nDas ist ein schöner Tag, und wir gehen.",
            "de",
        ),
        ("これは日本語の文章です。", "ja"),
    ],
)
async def test_nothing_is_corrected_in_a_file_in_another_language(harper, text, language):
    review = await LocalDraft(harper, text, MARKDOWN).review()
    assert (review.findings, review.unchecked.is_everything, review.unchecked.language) == (
        [],
        True,
        language,
    )


@pytest.mark.slow
def test_no_listed_term_is_also_a_listed_misspelling():
    lexicon = Lexicon()
    assert lexicon.terms.isdisjoint(lexicon.misspellings)
