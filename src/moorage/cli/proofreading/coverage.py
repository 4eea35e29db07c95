"""Saying what was not checked, in which language it is, and what would check it."""

from collections.abc import Sequence

from moorage.cli.proofreading.findings import Unchecked
from moorage.writing.language import display_name, has_english_words, language_of


def is_mostly_unread(read: Sequence[str], unread: Sequence[str]) -> bool:
    """Then a heading or a name that passed for English is most likely not English either."""
    return sum(map(len, unread)) > sum(len(each) for each in read if has_english_words(each)) and (
        2 * sum(map(len, unread)) > sum(map(len, read))
    )


def unchecked(read: Sequence[str], unread: Sequence[str], model_remedy: str) -> Unchecked:
    """`read` and `unread` are the prose of the blocks that were checked and that were not."""
    tag = language_of("\n".join(unread))
    is_everything = is_mostly_unread(read, unread) and not any(map(has_english_words, read))
    if tag in (None, "en"):
        reason = "its language was not recognised"
        return Unchecked(
            is_everything, None, reason, f"For English, add --language en. {model_remedy}"
        )
    reason = f"it is in {display_name(tag)} ({tag}), and the built-in engine checks only English"
    return Unchecked(is_everything, tag, reason, model_remedy)
