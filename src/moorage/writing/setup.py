"""Putting the engines together."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

from moorage.core.errors import UsageError
from moorage.core.extras import install_advice
from moorage.core.model import ModelAdapter
from moorage.core.text import inert_line
from moorage.writing.checker import Checker
from moorage.writing.dictionary import UserDictionary
from moorage.writing.engine import Engine
from moorage.writing.engines.model import RULE as MODEL_RULE
from moorage.writing.engines.model import ModelEngine
from moorage.writing.engines.replacements import RULE as DICTIONARY_RULE
from moorage.writing.engines.replacements import ReplacementEngine
from moorage.writing.switches import rule_key

_LIBRARIES = ("harper", "pathspec", "pyromark", "rapidfuzz", "symspellpy", "wordfreq")


def language_tag(given: str) -> str:
    tag = given.strip().replace("_", "-")
    if not re.fullmatch(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8}){0,4}", tag):
        raise UsageError(f"'{inert_line(given)}' is no language tag.", "Give one like en-GB or de.")
    return tag


def require_extra() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        raise UsageError("Writing checks need the `writing` extra.", install_advice("writing"))


def check_rules(names: Sequence[str], where: object) -> None:
    """A misspelled name would otherwise turn nothing off, and say nothing of it."""
    if not names:
        return
    require_extra()
    from moorage.writing.engines.harper import rule_names

    known = {rule_key(name): name for name in (*rule_names(), MODEL_RULE, DICTIONARY_RULE)}
    for name in names:
        if rule_key(name) not in known:
            near = [
                f"Did you mean {known[key]}?" for key in get_close_matches(rule_key(name), known, 1)
            ]
            raise UsageError(
                f"{where}: there is no rule '{inert_line(name)}'.",
                near[0] if near else "Each finding ends with the name of its rule.",
            )


def default_checker(
    *,
    language: str = "en-US",
    dictionary: UserDictionary | Path | None = None,
    model: ModelAdapter | None = None,
    disabled: Sequence[str] = (),
) -> Checker:
    """Text leaves this process only if there is a `model`."""
    require_extra()
    from moorage.writing.engines.harper import HarperEngine

    words = (
        UserDictionary(dictionary)
        if isinstance(dictionary, Path)
        else dictionary or UserDictionary()
    )
    built_in = HarperEngine(language)
    if not model and not built_in.knows(language):
        raise UsageError(f"The built-in engine has no {language}.", "Add --model MODEL.")
    engines: list[Engine] = [ReplacementEngine(lambda: words.replacements), built_in]
    return Checker([*engines, ModelEngine(model)] if model else engines, words, disabled=disabled)
