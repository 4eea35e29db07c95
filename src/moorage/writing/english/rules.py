"""What is known of Harper's rules from running them on edited prose and on learners' English."""

import re

# House style, rules that were wrong more often than right, and rules that others here replace.
QUIET_RULES = re.compile(
    r"Expand\w+|UseTitleCase|(?:No)?OxfordComma|OrthographicConsistency|LongSentences|SplitWords"
    r"|PhrasalVerbAsCompoundNoun|MissingTo|WrongNegative|DisjointPrefixes|UseEllipsisCharacter"
    r"|EllipsisLength|Excellent|AvoidAndAlso|Dashes|NumericRangeEnDash|MergeWords|Overall"
    r"|NoFrenchSpaces|QuoteSpacing|AvoidCurses|FillerWords|Hedging|CompoundNouns|SingleBe"
    r"|OkToOkay|CondenseAllThe|RedundantThat|ThatWhich|UpdatePlaceNames|Damages|AWhile"
    r"|IncludingButNotLimitedToPunctuation|WhomSubjectOfVerb|OnesSelf|Tradeoff|Codebases"
    r"|TheProperNounPossessive|MultipleSequentialPronouns|TransposedSpace|VeryUnique|AsHow"
    r"|EnvironmentVariable|LeftRightHand|SufficeItToSay|QuantifierNumeralConflict|Therein"
    r"|Nonetheless|TheHowWhy|ModalBeAdjective|MissingDeterminer|DiscourseMarkers|ToAdverb"
    r"|CompaniesProductsAndTrademarks|ThisTypeOfThing|QuantifierNeedsOf|WantBe|The|HowTo|InDetail"
    r"|AwaitFor|Confident|ItTimeAuxiliary|WereWhere|CurrencyPlacement|RedundantAcronyms|AndTheLike"
    r"|InvestIn|RoadMap|NerveRacking|DoubleCheckHyphen|GoogleNames|PluralDecades|Worthwhile"
    r"|ConstituteAs|SomeOfThe|LastNight|HadOf|FeelFell|NotTo|GoodAt|InterestedIn|CaseSensitive"
    r"|RightClick|WorstCaseScenario|InAWhile|APart"
)
_QUIET_KINDS = {"Style", "Enhancement", "Readability", "Regionalism"}

# These tell real words apart, and are often misled. What is written must also look wrong.
CONFUSIONS = re.compile(
    r"ToTwoToo|WayTooAdjective|ThatThan|NounVerbConfusion|Its\w+|PossessiveYour"
    r"|PronounContraction|Months|QuiteQuiet|PronounKnew|TheirTo\w+"
    r"|PassionateAbout|SupposedTo|InDemandInDepth|ThereIsAgreement|Someone|Everyone"
    r"|Discuss|OneOfTheSingular|WillNonLemma|ExceptOf|Lifetime|Myself|Itself|Somewhere"
    r"|ThereToTheir|YourPredicateAdjective"
)

# "While" is a span of time only where its phrase ends, and no loop is named soon after.
_OTHER_WHILE = (
    r"(?:\bwhile\||\| ?while\b)(?:[ -](?!(?:and|but|or|before|until|now|longer|then|to)\b)\w"
    r"|[^.!?]{0,30}\b(?:loop|statement|block)s?\b)"
)
# "Will" and "might" are often nouns before "of", so only a pronoun or a participle shows a verb.
_NOUN_BEFORE_OF = (
    r"(?:\b(?:the|an?|my|your|his|her|its|our|their)|\w['\u2019]s?) (?:will|might|must) of\|"
    r"|^(?!.*\b(?:i|you|he|she|it|we|they|who|there) \w+ of\|)"
    r".*\b(?:will|might) of\|(?! (?:been|had|gone|done)\b)"
)

# Where a rule mistakes one kind of word for another. `|` marks the end of the words it flagged.
_MISREADINGS = {
    rule: re.compile(pattern, re.IGNORECASE)
    for rule, pattern in {
        "ThatThan": r"\b(?:an?|the|each|any|every|one|is) \w+ that\|",
        "SimplePastToPastParticiple": r"\bbit\|",
        "InflectedVerbAfterTo": r"\b(?:lead|led|due|\w+(?:ed|ing|ion|s)) to \w+\|",
        "PronounInflectionBe": r"\b(?:(?:if|though|wish|and|or) \w+|it) (?:are|were)\|"
        r"|\b(?:him|us|them) \w+\|",
        "PronounVerbAgreement": r"\b(?:has|had|is|was|if|that|you|\w{2,}ing) \w+ \w+\|"
        r"|\byou \w+s\|",
        "TheyToThem": r"\b(?:for|see|show\w*|since|after|before|as|like|than) they\|",
        "ThereToTheir": r"\bhere and there\|",
        "PronounContraction": r"\bwere\|",
        "ToTwoToo": r"\b(?:from (?:\w+ ){1,2}|amount\w* )to\|",
        "NounVerbConfusion": r"\b(?:to|may|can) effect\|",
        "ModalOf": _NOUN_BEFORE_OF,
        "ForAWhile": _OTHER_WHILE,
        "AfterAWhile": _OTHER_WHILE,
        "NominalWants": r"\bwont\|",
        # Most of its nouns can be counted after all, as in "equalities" and "an undertaking".
        "MassNouns": r"(?<!advices)(?<!luggages)(?<!feedbacks)(?<!evidences)(?<!an advice)\|",
    }.items()
}


def is_matter_of_taste(rule: str, kind: str) -> bool:
    return kind in _QUIET_KINDS and rule != "Cant"


def is_misreading(rule: str, prose: str, end: int) -> bool:
    """For a finding that ends at `end`."""
    misreading = _MISREADINGS.get(rule)
    sides = (prose[max(end - 60, 0) : end], prose[end : end + 60])
    context = " ".join("|".join(side.replace("|", " ") for side in sides).split())
    return bool(misreading and misreading.search(context))
