import codecs

import pytest

from benchmarks.refine_quality import findings_in, learner_scores, prose_words
from moorage.core.errors import ModelError, UsageError
from moorage.core.model import Finish, TextPiece
from moorage.gateways.refine.server import serve
from moorage.protocols.refine import Client, Intent, TextBuffer
from moorage.writing.checker import Checker
from moorage.writing.dictionary import UserDictionary
from moorage.writing.engines.model import ModelEngine
from moorage.writing.setup import default_checker
from tests.support.refine import IDENTITY, outside

MARKDOWN, HARD = "markdownDocument", "markdownDocumentHardLineBreaks"


@pytest.fixture
def review(tmp_path):
    """Checks on the wire. Gives the presentation, and the text once its first fix is applied."""

    async def run(checker, text, syntax=MARKDOWN, language=None):
        buffer = TextBuffer(text, syntax)
        async with (
            serve(tmp_path / "e", checker) as descriptor,
            Client(buffer, IDENTITY, descriptor=descriptor) as client,
        ):
            result = await client.check(Intent(forced_language_tag=language))
            for first in result.suggestions[:1]:
                assert await client.act("apply", first) == "completed"
        return result, buffer.text

    return run


def places(result):
    return [
        (each.activation_range.location, each.activation_range.length)
        for each in result.suggestions
    ]


@pytest.mark.parametrize(
    ("text", "syntax", "location"),
    [
        ("🤔 This is teh end.", MARKDOWN, 11),
        ("🤔 This is teh end.", "plainText", 11),
        ("Hello 世界 and 한국어 are teh words.", MARKDOWN, 21),
        ("First line.\r\nSecond line.\r\nThis is teh end.", HARD, 35),
        ("First line.\r\nSecond line.\r\nThis is teh end.", "plainText", 35),
        ("```\nteh recieve\n```\n\nThis is teh end.", MARKDOWN, 29),
        ("```\rteh recieve\r```\r\rThis is teh end.", HARD, 29),
        ("---\ntitle: teh qwzx\n---\n\nThis is teh end.", MARKDOWN, 33),
        ("If $a+b=c$, then teh sum holds.", MARKDOWN, 17),
        ("If $a+b=c$, then teh sum holds.", "latexDocument", 17),
        ("See [teh guide](./my dokument.md) and <http://localhost:9093>.", MARKDOWN, 5),
    ],
)
async def test_faults_reported_against_other_checkers(harper, review, text, syntax, location):
    result, after = await review(harper, text, syntax)
    assert (places(result), result.coverage) == ([(location, 3)], "full")
    assert after == "the".join(text.rsplit("teh", 1))


@pytest.mark.parametrize("syntax", [MARKDOWN, HARD, "plainText", "latexDocument"])
@pytest.mark.parametrize(
    ("text", "fixed"),
    [
        ("We saw the\nthe dog.", "We saw the\ndog."),
        ("We saw the\r\nthe\r\ndog.", "We saw\r\nthe\r\ndog."),
    ],
)
async def test_a_repeated_word_goes_and_the_line_ending_stays(harper, review, syntax, text, fixed):
    assert (await review(harper, text, syntax))[1] == fixed


@pytest.mark.parametrize(
    "text",
    [
        "The Løvetann is naïve.",
        "An adapter that has its own copy gives the reason for each finding.",
        "It commits a file update, and files have no set-user-ID or set-group-ID bit.",
        "The cafe\u0301 has a re\u0301sume\u0301.",
        "Run pytest under uvicorn with seccomp, then read the GGUF in 5 ms.",
        "# the heading\n\n- a list item\n- another one",
        "Pass a `int` or an `list` to ~/teh/recieve.txt, as in --recieve and teh_name.",
        "We honoured the colour of an unoffered, representable value.",
        "Use [teh] and [[teh recieve]].\n\n[teh]: https://example.org",
    ],
)
async def test_good_prose_is_left_alone(harper, review, text):
    assert places((await review(harper, text))[0]) == []


@pytest.mark.parametrize(
    "foreign",
    [
        "Das ist ein schöner Tag und wir gehen spazieren.",
        "Nous avons une petite maison dans la campagne.",
        "Huomenna menemme kauppaan ostamaan maitoa.",
        "Это очень хороший день.",
    ],
)
async def test_another_language_is_not_flagged_and_not_claimed(harper, review, foreign):
    result, after = await review(harper, f"{foreign}\n\nThis is teh end.")
    assert (len(result.suggestions), result.coverage) == (1, "partial")
    assert after == f"{foreign}\n\nThis is the end."


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("We did not recieve it.", "We did not receive it."),
        ("It succeded at last.", "It succeeded at last."),
        ("It was published on friday.", "It was published on Friday."),
        ("This is *an test* today.", "This is *a test* today."),
        ("They dont know.", "They don't know."),
        ("It is a well-knwon fact.", "It is a well-known fact."),
        ("It has  two spaces.", "It has two spaces."),
        ("He go to school.", "He goes to school."),
    ],
)
async def test_errors_are_corrected(harper, review, wrong, right):
    assert (await review(harper, wrong))[1] == right


async def test_a_language_that_no_engine_has_is_unsupported(harper, review):
    result, _ = await review(harper, "Hallo.", language="de")
    assert (result.status, result.unavailable_reason) == ("unavailable", "unsupportedSource")


async def test_the_dictionary_is_followed_as_it_changes(tmp_path, review):
    path, text = tmp_path / "words", "We recieve an E-mail."
    checker = default_checker(dictionary=path)
    assert (await review(checker, text))[1] == "We receive an E-mail."
    path.write_text("Recieve\ne-mail -> email\n")
    assert (await review(checker, text))[1] == "We recieve an Email."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_dictionary_as_people_save_it(tmp_path, encoding):
    (path := tmp_path / "words").write_bytes(" Café \r\n\r\n# note\r\na  b->c".encode(encoding))
    words = UserDictionary(path)
    assert (words.has("cafe\u0301"), words.has("note"), words.replacements) == (
        True,
        False,
        {"a b": "c"},
    )


@pytest.mark.parametrize(
    ("data", "said"), [(b"a\nb ->", "line 2"), (codecs.BOM_UTF8 + b"\xff", "UTF-8")]
)
def test_a_bad_dictionary_is_named(tmp_path, data, said):
    (path := tmp_path / "words").write_bytes(data)
    with pytest.raises(UsageError, match=said):
        UserDictionary(path)


class Rewriter:
    name = "test:rewriter"

    def __init__(self, reply, reason="stop"):
        self.reply, self.reason, self.asked = reply, reason, []

    async def decide(self, request):
        self.asked.append(request.messages[0].text)
        if self.reply is None:
            raise ModelError("It is down.")
        for word in self.reply.split(" "):
            yield TextPiece(f"{word} ")
        yield Finish(self.reason)


async def test_a_models_rewrite_is_cut_to_edits_and_it_sees_no_code(review):
    model = Rewriter("Wir haben den Befehl □ gestern ausgeführt.")
    text = "> Wir *hat* den Befehl `rm secret`\r\n> gestern ausführen."
    result, after = await review(Checker([ModelEngine(model)]), text, HARD, "de")
    assert after == "> Wir *haben* den Befehl `rm secret`\r\n> gestern ausgeführt."
    assert (len(result.suggestions[0].highlight_ranges), result.coverage) == (2, "full")
    assert model.asked[0] == "Wir hat den Befehl □ gestern ausführen."


@pytest.mark.parametrize(
    "model",
    [
        Rewriter("Sure! Here is the corrected text: We have 12 of □ in stock today."),
        Rewriter("Corrected: We has 12 of □ in stock today."),
        Rewriter("I cannot help with that."),
        Rewriter("We have 13 of □ in stock today."),
        Rewriter("We have 12 of them in stock today."),
        Rewriter("We **have** 12 of □ in stock today."),
        Rewriter("We have 12 of □ in stock", "length"),
    ],
)
async def test_a_rewrite_that_is_not_proofreading_is_dropped(review, model):
    result, _ = await review(Checker([ModelEngine(model)]), "We has 12 of `x` in stock today.")
    assert (result.status, result.suggestions) == ("complete", ())


async def test_a_models_outage_is_reported_and_tried_once_a_check(harper, review):
    model, text = Rewriter(None), "This is teh end.\n\nThis is the second one."
    result, _ = await review(Checker([ModelEngine(model)]), text)
    assert (result.unavailable_reason, len(model.asked)) == ("engineUnavailable", 1)
    result, _ = await review(Checker([*harper.engines, ModelEngine(model)]), text)
    assert (len(result.suggestions), result.coverage) == (1, "partial")


@pytest.mark.slow
async def test_it_is_quiet_on_the_makers_edited_prose(harper):
    text = (outside("REFINE_PROTOCOL", "the makers' repository") / "spec/protocol.md").read_text()
    assert 3000 * len(await findings_in(harper, text, MARKDOWN)) <= prose_words(harper, text)


@pytest.mark.slow
async def test_fix_corrects_learner_english(harper):
    ours, _ = await learner_scores(harper, outside("JFLEG", "the JFLEG corpus") / "test/test")
    assert (ours.precision >= 0.8, ours.recall >= 0.26) == (True, True)
