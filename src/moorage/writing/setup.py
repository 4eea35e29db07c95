"""Putting the engines together."""

import re
from importlib.util import find_spec
from pathlib import Path

from moorage.core.errors import UsageError
from moorage.core.extras import install_advice
from moorage.core.model import ModelAdapter
from moorage.core.text import inert_line
from moorage.writing.checker import Checker
from moorage.writing.dictionary import UserDictionary
from moorage.writing.engine import Engine
from moorage.writing.engines.model import ModelEngine
from moorage.writing.engines.replacements import ReplacementEngine


def language_tag(given: str) -> str:
    tag = given.strip().replace("_", "-")
    if not re.fullmatch(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8}){0,4}", tag):
        raise UsageError(f"'{inert_line(given)}' is no language tag.", "Give one like en-GB or de.")
    return tag


def default_checker(
    *, language: str = "en-US", dictionary: Path | None = None, model: ModelAdapter | None = None
) -> Checker:
    """Text leaves this process only if there is a `model`."""
    if not all(map(find_spec, ("harper", "pyromark", "symspellpy"))):
        raise UsageError("Writing checks need the `writing` extra.", install_advice("writing"))
    from moorage.writing.engines.harper import HarperEngine

    words = UserDictionary(dictionary)
    built_in = HarperEngine(language)
    if not model and not built_in.knows(language):
        raise UsageError(f"The built-in engine has no {language}.", "Add --model MODEL.")
    engines: list[Engine] = [ReplacementEngine(lambda: words.replacements), built_in]
    return Checker([*engines, ModelEngine(model)] if model else engines, words)
