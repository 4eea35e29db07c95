"""Telling the model what came of its call."""

from moorage.core.effects import Change, path_label
from moorage.core.events import ApprovalDecided, CallAnswered
from moorage.core.git_paths import git_path
from moorage.core.results import BashResult
from moorage.core.text import counted, inert_line, listed
from moorage.runtime.ledger import Execution
from moorage.runtime.path_kinds import is_cache

_LISTED_CHANGES = 30
_STATUS_LINES = {
    "timed_out": "The command ran out of time and was stopped.",
    "killed": "The command was killed.",
    "cancelled": "The user cancelled the command.",
    "interrupted": "The command was interrupted, and how far it got is unknown.",
}


def answer(execution: Execution) -> CallAnswered:
    result = execution.result()
    lines = [
        _STATUS_LINES.get(result.status, f"exit code {result.exit_code}"),
        result.stdout.rstrip("\n"),
        result.stderr and "stderr:\n" + result.stderr.rstrip("\n"),
        *result.notes,
        _effects_line(result, execution.decision),
    ]
    failed = result.exit_code != 0 or result.outcome not in ("unchanged", "applied")
    return CallAnswered(execution.started.call or "", "\n".join(filter(None, lines)), failed)


def refusal(call: str, reason: str) -> CallAnswered:
    return CallAnswered(call, f"Nothing was run. {reason}", failed=True)


def describe_changes(changes: list[Change]) -> str:
    """One line, in which git's own files and caches are only counted."""
    notable = [change for change in changes if not is_housekeeping(change)]
    parts = [_describe(change) for change in notable[:_LISTED_CHANGES]]
    if len(notable) > len(parts):
        parts.append(f"{len(notable) - len(parts):,} more")
    if len(changes) > len(notable):
        parts.append(f"{counted(len(changes) - len(notable), 'change')} to git's files or caches")
    return ", ".join(parts)


def is_housekeeping(change: Change) -> bool:
    return git_path(change.root, change.exact_path) is not None or is_cache(change.exact_path)


def _describe(change: Change) -> str:
    entry = change.after or change.before
    name = inert_line(change.label) + ("/" if entry and entry.type == "directory" else "")
    if change.old_path is None:
        return f"{change.kind} {name}"
    return f"renamed {inert_line(path_label(change.root, change.old_path))} -> {name}"


def _effects_line(result: BashResult, decision: ApprovalDecided | None) -> str:
    changes = describe_changes(result.changes)
    if result.outcome == "unchanged":
        return ""
    if result.outcome == "applied":
        return f"Applied: {changes}"
    if result.outcome == "conflict":
        return (
            f"Nothing was applied, because the user changed {listed(list(result.conflicts))} in "
            "the meantime. Read it again before you retry."
        )
    if decision and not decision.approved:
        reason = f" Their reason: {decision.reason}" if decision.reason else ""
        return f"The user denied these changes, so nothing was applied: {changes}.{reason}"
    if result.status == "exited":
        return f"Nothing was applied, because this session is read-only: {changes}"
    return "None of its changes were applied."
