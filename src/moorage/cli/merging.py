"""Merging a branch from the terminal: settling conflicts, and asking for approval."""

import sys
from collections.abc import Sequence

from moorage.cli.attending import Attendant
from moorage.cli.changes import show_brief, tally
from moorage.cli.conflicts import settling
from moorage.cli.options import Options
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal
from moorage.core.results import BashResult, Mode
from moorage.core.text_merge import Keep
from moorage.runtime.history.selection import Hunks
from moorage.runtime.workspace import Workspace


async def merge_branch(
    options: Options,
    workspace: Workspace,
    name: str,
    only: Sequence[str] | None = None,
    hunks: Hunks = None,
    keep: Keep | None = None,
    dry_run: bool = False,
    mode: Mode | None = None,
) -> tuple[BashResult, Status]:
    branch, terminal = workspace.branch(name), Terminal(sys.stdout)
    result = await settling(
        lambda side: branch.merge(only=only, hunks=hunks, keep=side, mode=mode, dry_run=dry_run),
        keep,
        may_ask=not options.as_json,
    )
    if not options.as_json:
        if result.outcome != "pending":
            await show_brief(terminal, workspace, result.changes)
        for note in result.notes:
            terminal.line(f"! {note}", fg="yellow")
        if result.outcome == "discarded":
            terminal.line(
                f"Nothing was changed. This would be: {tally(result.changes) or 'nothing'}"
            )
        elif result.outcome != "pending":
            summary = tally(result.changes) or "the folder already had its changes"
            terminal.line(f"✓ Merged {name}: {summary}", fg="green")
    if result.outcome != "pending":
        return result, Status.DONE
    attendant = Attendant(options, workspace, effects_only=True)
    if (turn := await attendant.ask_about(await workspace.approval(result.id))) is None:
        return result, Status.WAITING
    result = await (await attendant.attend(turn))[0].result()
    return result, Status.DONE if result.outcome == "applied" else Status.FAILED
