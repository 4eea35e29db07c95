"""Telling the model what came of its call."""

from collections.abc import Iterator, Sequence

from moorage.core.effects import Change, path_label
from moorage.core.events import ApprovalDecided, ApprovalRequested, CallAnswered
from moorage.core.git_paths import git_path
from moorage.core.results import BashResult, Mode, Spill
from moorage.core.text import counted, inert_line, listed
from moorage.runtime.log.external_effects import describe_write
from moorage.runtime.log.turn_state import Execution
from moorage.runtime.path_kinds import is_cache

_LISTED_CHANGES = 30
_STATUS_LINES = {
    "timed_out": "The command ran out of time and was stopped.",
    "killed": "The command was killed.",
    "cancelled": "The user cancelled the command.",
    "interrupted": "The command was interrupted, and how far it got is unknown.",
}


def answer(execution: Execution, mode: Mode, news: Sequence[str] = ()) -> CallAnswered:
    """`news` is of what has happened beside the command."""
    result = execution.result()
    lines = [
        _STATUS_LINES.get(result.status, f"exit code {result.exit_code}"),
        result.stdout.rstrip("\n"),
        result.stderr and "stderr:\n" + result.stderr.rstrip("\n"),
        _paging_line(result.stdout, result.stdout_spill, result.id),
        _paging_line(result.stderr, result.stderr_spill, f"{result.id} stderr"),
        *result.notes,
        _effects_line(result, execution.decision, mode),
        _denied_line(execution),
        *(_decision_line(*decided) for decided in execution.decided_after),
        *_write_lines(execution),
        *news,
    ]
    failed = result.exit_code != 0 or result.outcome not in ("unchanged", "applied")
    content, images = (
        "\n".join(filter(None, lines)),
        execution.finished.images if execution.finished else (),
    )
    return CallAnswered(execution.started.call or "", content, failed, images)


def job_ending(number: int, mode: Mode, result: BashResult | str) -> str:
    if isinstance(result, str):
        return f"Job {number} failed, and none of its changes were applied: {result}"
    effects = _effects_line(result, None, mode)
    parts = [f"Job {number} ended with exit code {result.exit_code}.", *result.notes, effects]
    return " ".join(filter(None, parts))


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


def describe_conflict(paths: Sequence[str], notes: Sequence[str]) -> str:
    """`notes` give the reason for each path that they start with. The others were edited."""
    if edited := [p for p in paths if not any(n.startswith(f"{inert_line(p)} ") for n in notes)]:
        return f"Nothing was applied, because {listed(edited)} changed in the meantime."
    return "Nothing was applied."


def is_housekeeping(change: Change) -> bool:
    paths = {change.exact_path, change.exact_old_path or change.exact_path}
    return all(git_path(change.root, path) is not None or is_cache(path) for path in paths)


def _describe(change: Change) -> str:
    entry = change.after or change.before
    name = inert_line(change.label) + ("/" if entry and entry.type == "directory" else "")
    if change.old_path is None:
        return f"{change.kind} {name}"
    return f"renamed {inert_line(path_label(change.root, change.old_path))} -> {name}"


def _paging_line(text: str, spill: Spill | None, arguments: str) -> str:
    if spill is None or " bytes left out]" not in text:
        return ""
    return f"To read what was left out: output {arguments} | sed -n 100,200p (or grep, or tail)"


def _denied_line(execution: Execution) -> str:
    if not (execution.denied and execution.effects and execution.decision):
        return ""
    applied = {change.label for change in execution.effects.changes}
    parted = [change.label for change in execution.denied if change.label in applied]
    whole = describe_changes([change for change in execution.denied if change.label not in applied])
    sentences = [
        "The user approved only a part.",
        whole and f"Denied, and not applied: {whole}.",
        f"Of {listed(parted)}, only some hunks were applied." if parted else "",
        execution.decision.reason and f"Their reason: {execution.decision.reason}",
    ]
    return " ".join(filter(None, sentences))


def _decision_line(request: ApprovalRequested, decision: ApprovalDecided) -> str:
    if decision.approved:
        again = " Run the command again if you still need it." if request.request is None else ""
        return f"The user has since allowed {request.subject}.{again}"
    reason = f" Their reason: {decision.reason}" if decision.reason else ""
    return f"The user did not allow {request.subject}.{reason}"


def _write_lines(execution: Execution) -> Iterator[str]:
    """Of the connectors' writes whose end the command did not see."""
    late = {request.id: request for request, said in execution.decided_after if said.approved}
    for name, sent in execution.writes.items():
        is_late = late.pop(sent.approval or "", None)
        if (answer := execution.answers.get(name)) and (is_late or answer.outcome == "unknown"):
            yield f"{describe_write(sent, answer)}:\n{answer.reply}".rstrip(":\n")
    yield from (f"{each.subject} was not sent." for each in late.values() if each.request)


def _effects_line(result: BashResult, decision: ApprovalDecided | None, mode: Mode) -> str:
    changes = describe_changes(result.changes)
    if result.outcome == "unchanged":
        return ""
    if result.outcome == "applied":
        return f"Applied: {changes}"
    if result.outcome == "pending":
        return f"Waiting for the user's approval: {changes}"
    if result.outcome == "conflict":
        return describe_conflict(result.conflicts, result.notes) + " Look again before you retry."
    if decision and not decision.approved:
        reason = f" Their reason: {decision.reason}" if decision.reason else ""
        return f"The user denied these changes, so nothing was applied: {changes}.{reason}"
    if mode == "read-only" and result.status == "exited":
        return f"Nothing was applied, because this session is read-only: {changes}"
    return "None of its changes were applied."
