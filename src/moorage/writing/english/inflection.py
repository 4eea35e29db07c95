"""Words in the wrong form, where the word before leaves no doubt: "two car", "can makes".

There is no tagger here. The list of pairs stands in for one: a form is wrong if English has the
pair with the other form and lacks the pair as it is written.
"""

import re
from collections.abc import Iterator

from moorage.writing.engine import Correction, Replacement
from moorage.writing.english.lexicon import Lexicon

PLURAL, VERB_FORM, AGREEMENT = INFLECTION_RULES = ("PluralNoun", "VerbForm", "PluralSubject")

# What follows shows that the noun is not the first half of a compound, as in "two car parks".
_ENDS_PHRASE = (
    r"(?=[.!?](?: |\Z)|\Z"
    r"| (?:are|were|have|do|who|which|that|will|can|in|of|to|for|because|ago)\b(?!-))"
)
_COUNTED = re.compile(
    r"(?<![\w'-])(?P<count>(?i:many|several|these|those|various|numerous|few|two|three|four|five))"
    rf" (?P<word>[a-z]{{3,}}){_ENDS_PHRASE}"
)
_AFTER_AUXILIARY = re.compile(
    r"(?<![\w'-])(?:(?:(?i:he|she|it|we|they|you|i|people|who) (?P<modal>will|can|may|might|must))"
    r"|would|could|should|cannot|(?:do|does|did|will|can|may) not"
    r"|(?:do|does|did|wo|ca|would|could|should)n't)"
    r"(?: (?:not|also|always|never|only|just))? (?P<word>[a-z]{3,})(?![\w'-])"
)
_PLURAL_SUBJECT = re.compile(
    r"(?:\A|[.!?] |\b(?:because|if|when|although) )"
    r"(?i:(?:the|these|those|many|some|most|all|our|their|young|old) )*"
    r"(?P<subject>(?i:people|children|men|women)|(?<=[a-z] )[a-z]{3,}s)"
    r" (?P<word>is|was|has|does|doesn't)\b(?!['-])"
)
_THERE_IS = re.compile(
    r"\b[Tt]here (?P<word>is|was) (?:so |too )?(?P<subject>many|several|numerous)\b(?! an? )"
)
_PLURAL_VERBS = {"is": "are", "was": "were", "has": "have", "does": "do", "doesn't": "don't"}
_BASE_FORMS = {
    "has": "have", "does": "do", "goes": "go", "went": "go", "made": "make", "took": "take",
    "gave": "give", "came": "come", "knew": "know", "got": "get", "began": "begin",
    "became": "become", "thought": "think", "said": "say", "told": "tell", "lost": "lose",
    "chose": "choose", "bought": "buy", "spent": "spend", "understood": "understand",
}  # fmt: skip
_IRREGULAR_PLURALS = {"person": "people", "child": "children", "man": "men", "woman": "women"}
# In a question, the word after an auxiliary is the subject: "Why should users care?"
_QUESTION = re.compile(
    r"(?:\A|[.!?,:;] |(?i:\b(?:how|why|what|when|where|which|nor|so|as|and|or|but)) )\W*\Z"
)


def wrong_forms(lexicon: Lexicon, prose: str, language: str) -> Iterator[Correction]:
    def correction(match: re.Match[str], text: str, rule: str, message: str) -> Correction:
        return Correction(Replacement(*match.span("word"), text), message, language, rule=rule)

    for match in _COUNTED.finditer(prose):
        if plural := _plural(lexicon, match["count"].lower(), match["word"]):
            yield correction(match, plural, PLURAL, f"After “{match['count']}”, a noun is plural.")
    for match in _AFTER_AUXILIARY.finditer(prose):
        is_question = _QUESTION.search(prose[max(match.start() - 12, 0) : match.start()])
        if (match["modal"] or not is_question) and (base := _base_form(lexicon, match["word"])):
            yield correction(
                match, base, VERB_FORM, "After this auxiliary, a verb has its base form."
            )
    for match in _THERE_IS.finditer(prose):
        yield correction(match, _PLURAL_VERBS[match["word"]], AGREEMENT, "What follows is plural.")
    for match in _PLURAL_SUBJECT.finditer(prose):
        subject, verb = match["subject"].lower(), _PLURAL_VERBS[match["word"]]
        if lexicon.fit([subject, "are"]) > max(lexicon.fit([subject, "is"]) + 0.6, 0.3):
            yield correction(match, verb, AGREEMENT, f"“{match['subject']}” is plural.")


def _plural(lexicon: Lexicon, count: str, noun: str) -> str | None:
    plural = _IRREGULAR_PLURALS.get(noun) or re.sub(r"(?<=[^aeiou])y\Z", "ie", noun) + "s"
    is_noun = lexicon.fit(["the", noun]) > 0 and not noun.endswith("s")
    is_verb = lexicon.fit(["they", noun]) > -0.2 and lexicon.is_pair("they", noun)
    if not is_noun or is_verb or not lexicon.is_pair(count, plural):
        return None
    return (
        plural
        if lexicon.fit([count, plural]) > max(lexicon.fit([count, noun]) + 0.4, 0.3)
        else None
    )


def _base_form(lexicon: Lexicon, verb: str) -> str | None:
    if verb in _BASE_FORMS:
        return _BASE_FORMS[verb]
    if lexicon.fit(["to", verb]) > 0.2 or lexicon.fit(["will", verb]) > 0:
        return None
    stems = (
        re.sub(ending, stem, verb)
        for ending, stem in ((r"ie[sd]\Z", "y"), (r"(?<=e)d\Z|(?<!s)s\Z", ""), (r"e[sd]\Z", ""))
    )
    return next(
        (
            stem
            for stem in stems
            if stem != verb and lexicon.is_pair("will", stem) and lexicon.fit(["to", stem]) > 0.3
        ),
        None,
    )
