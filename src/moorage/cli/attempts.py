"""`run --attempts`: running them, and showing how they compare."""

import sys
from collections.abc import Sequence

from moorage.cli.attending import folder_flag
from moorage.cli.merging import merge_branch
from moorage.cli.options import Options
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, print_json
from moorage.cli.usage import describe_cost
from moorage.core.scope import Scope
from moorage.core.text import counted
from moorage.runtime.attempts import Attempt
from moorage.runtime.workspace import Workspace

_HEADING = ("Branch", "Result", "Files", "Lines", "Tokens", "Cost")


async def run_attempts(
    options: Options,
    workspace: Workspace,
    task: str,
    count: int,
    check: str | None,
    scope: Scope,
    merges: bool,
    images: Sequence[bytes],
) -> Status:
    """Done if any attempt passed, and any merge that was asked for was made."""
    problems = Terminal(sys.stderr)
    problems.line(f"Running {counted(count, 'attempt')}.", dim=True)
    attempts = await workspace.attempts(
        task, count, check=check, prefix=options.branch, scope=scope, images=images
    )
    if options.as_json:
        print_json(attempts)
    else:
        Terminal(sys.stdout).table([_HEADING, *map(_row, attempts)])
    for attempt in (each for each in attempts if each.error):
        problems.line(f"{attempt.branch}: {attempt.error}")
    if not (passed := [each for each in attempts if each.has_passed]):
        problems.line("No attempt passed, and nothing was merged.")
        return Status.FAILED
    best = min(passed, key=lambda each: (not each.files, each.added + each.removed)).branch
    if merges:
        return (await merge_branch(options, workspace, best))[1]
    where = folder_flag(options)
    advice = (
        f"Read one with `moorage diff --branch {best}{where}`, then `moorage merge {best}{where}`."
    )
    problems.line(f"Nothing was merged. {advice}", dim=True)
    return Status.DONE


def _row(attempt: Attempt) -> tuple[str, ...]:
    result = {"waiting": "waits for approval"}.get(attempt.state, attempt.state)
    if check := attempt.check:
        failure = "timed out" if check.status == "timed_out" else f"failed ({check.exit_code})"
        result = "passed" if attempt.has_passed else failure
    tokens = attempt.usage.input_tokens + attempt.usage.output_tokens
    lines = f"+{attempt.added:,} -{attempt.removed:,}"
    return (
        attempt.branch,
        result,
        f"{attempt.files:,}",
        lines,
        f"{tokens:,}",
        describe_cost(attempt.usage),
    )
