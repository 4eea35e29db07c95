"""Telling a person why part of the history could not be applied."""

from moorage.core.effects import path_label
from moorage.core.errors import ConflictError, MoorageError, StateError
from moorage.core.store import NotAppliedError
from moorage.core.text import listed


def refusal(verb: str, error: NotAppliedError) -> MoorageError:
    if expired := [each.step for each in error.obstacles if each.kind == "expired"]:
        return expiry(verb, [path_label(step.root, step.path) for step in expired])
    steps = [each.step for each in error.obstacles if not each.reason]
    reasons, remedy = [*error.notes], "Deal with that, and try again."
    if names := sorted({path_label(step.root, step.path) for step in steps}):
        reasons.insert(0, f"These were changed since: {listed(names)}.")
        remedy = "Choose which side to keep: current, incoming, or both with conflict markers."
        if not error.files:
            remedy = "Put them back as they were, or choose to keep the current ones."
    cause = " ".join([f"Cannot {verb}.", *reasons])
    return ConflictError(cause, f"Nothing was changed. {remedy}", error.paths, error.files)


def expiry(verb: str, paths: list[str]) -> StateError:
    return StateError(
        f"Cannot {verb}: the old content of {listed(sorted(paths))} is no longer stored.",
        "Nothing was changed. gc drops old content by age and by size; fsck finds other damage.",
    )
