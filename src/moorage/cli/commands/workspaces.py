"""Listing, moving and maintaining workspaces."""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from moorage.app.opening import import_workspace, open_assembly
from moorage.cli.options import Options, shared_options
from moorage.cli.progress import ProgressDisplay
from moorage.cli.running import asynchronous
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, print_json
from moorage.core.catalog import WorkspaceInfo
from moorage.core.text import byte_size, counted, inert_line
from moorage.runtime.workspace_labels import WorkspaceLabels

_PATH = click.Path(path_type=Path, readable=False)


@click.command("workspaces")
@shared_options("as_json")
@asynchronous
async def workspaces_command(options: Options) -> None:
    """List every workspace of this machine or of the cluster, newest first."""
    async with open_assembly() as assembly:
        infos = WorkspaceLabels(assembly.cabinet).named(await assembly.catalog.workspaces())
    if options.as_json:
        print_json(infos)
        return
    terminal = Terminal(sys.stdout)
    if not infos:
        terminal.line("There is no workspace yet.")
    for info in infos:
        terminal.write(f"{info.id}  ", fg="yellow")
        terminal.write(inert_line(info.folder or f"{info.name} (owns its files)"))
        terminal.write(
            "  (moved or gone: see `moorage reattach`)" if info.detached else "", dim=True
        )
        terminal.end_line()


@click.command("reattach")
@click.argument("old")
@shared_options("folder")
@asynchronous
async def reattach_command(options: Options, old: str) -> None:
    """Give this folder the history that it had at the path OLD, or under the workspace ID OLD."""
    async with open_assembly() as assembly:
        info = await assembly.catalog.reattach(old, options.folder)
    _report(options, info, f"Attached {info.id} to {info.folder}")


@click.command("export")
@click.argument("file", type=_PATH)
@shared_options("folder")
@asynchronous
async def export_command(options: Options, file: Path) -> None:
    """Write the files, sessions, undo history and pending approvals to FILE, a tar archive."""
    async with options.workspace() as workspace:
        report = await workspace.maintenance.export(file)
    _report(options, report, f"Exported {byte_size(report.size)} to {file}", report.not_carried)


@click.command("import")
@click.argument("file", type=_PATH)
@click.argument("target", metavar="[DIR]", type=_PATH, required=False)
@shared_options("as_json")
@asynchronous
async def import_command(options: Options, file: Path, target: Path | None) -> None:
    """Make a workspace from the export FILE, with its files in DIR, which must be new or empty.

    With no DIR the store keeps the files, so that any worker of a cluster can use them.
    """
    with ProgressDisplay() as progress:
        arrival = await import_workspace(file, target, on_progress=progress.show)
    _report(options, arrival, f"Imported {_place(arrival.workspace)}", arrival.notes)


@click.command("fork")
@click.argument("target", metavar="[DIR]", type=_PATH, required=False)
@click.option("--turn", "--at", metavar="ID", help="Go back to the end of this turn (see `log`).")
@shared_options("folder")
@asynchronous
async def fork_command(options: Options, target: Path | None, turn: str | None) -> None:
    """Copy the files and the conversation into DIR, as they are or as they were after a turn.

    With no DIR the store keeps the files.
    """
    async with options.workspace() as workspace:
        arrival = await workspace.maintenance.fork(target, turn and (await workspace.turn(turn)).id)
    _report(options, arrival, f"Forked {_place(arrival.workspace)}", arrival.notes)


@click.command("fsck")
@shared_options("folder")
@asynchronous
async def fsck_command(options: Options) -> int:
    """Finish what a crash left, then check the database, the log and every blob.

    Exits 1 if anything is wrong.
    """
    async with options.workspace() as workspace:
        report = await workspace.maintenance.fsck()
    if report.ok or options.as_json:
        checked = f"{counted(report.events, 'event')} and {counted(report.blobs, 'blob')}"
        _report(options, report, f"No problem in {checked}")
    else:
        advice = "The folder's own files are not affected. Import an export to get a sound history."
        Terminal(sys.stdout).line("\n".join([*report.problems, advice]), fg="red")
    return Status.DONE if report.ok else Status.FAILED


@click.command("gc")
@click.option(
    "--retention-days",
    type=click.FloatRange(min=0),
    metavar="N",
    help="Keep what the last N days need (default: the setting, 30).",
)
@shared_options("folder")
@asynchronous
async def gc_command(options: Options, retention_days: float | None) -> None:
    """Drop the file content and raw output of old turns, which can then no longer be undone."""
    async with options.workspace() as workspace:
        report = await workspace.maintenance.gc(retention_days)
    _report(options, report, f"Freed {byte_size(report.size)} in {counted(report.blobs, 'blob')}")


def _place(info: WorkspaceInfo) -> str:
    return f"into {info.folder}" if info.folder else f"as {info.id}. Name it with --workspace."


def _report(options: Options, report: object, summary: str, notes: Iterable[str] = ()) -> None:
    if options.as_json:
        print_json(report)
        return
    terminal = Terminal(sys.stdout)
    for note in notes:
        terminal.line(f"! {note}", fg="yellow")
    terminal.line(f"✓ {summary}", fg="green")
