"""Showing changes in a terminal."""

import textwrap
from collections import Counter
from collections.abc import Collection

from msgspec.structs import replace

from moorage.cli.terminal import Terminal
from moorage.core.effects import Change, ChangeKind, path_label
from moorage.core.text import counted, inert_line
from moorage.runtime.diffs import FileDiff
from moorage.runtime.log.tool_results import is_housekeeping
from moorage.runtime.path_kinds import output_folder, runs_outside
from moorage.runtime.workspace import Workspace

_COLOURS: dict[ChangeKind, str] = {
    "created": "green",
    "modified": "yellow",
    "deleted": "red",
    "renamed": "cyan",
}
_LINE_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_BRIEF_FILES = 25
_BRIEF_LINES = 40
_BRIEF_LINES_IN_ALL = 200
_BRIEF_WIDTH = 400
_BRIEF_OUTPUT_FILES = 10
_NAMED_FILES = 200


def tally(changes: list[Change]) -> str:
    counts = Counter(change.kind for change in changes if not is_housekeeping(change))
    parts = [f"{counts[kind]:,} {kind}" for kind in _COLOURS if counts[kind]]
    if rest := len(changes) - counts.total():
        parts.append(f"{rest:,} in git's files or caches")
    return ", ".join(parts)


def name_of(change: Change) -> str:
    entry = change.after or change.before
    name = inert_line(change.label) + ("/" if entry and entry.type == "directory" else "")
    if change.old_path is None:
        return name
    return f"{inert_line(path_label(change.root, change.old_path))} → {name}"


async def show_brief(
    terminal: Terminal, workspace: Workspace, changes: list[Change], first: Collection[str] = ()
) -> None:
    """As much of a diff as is pleasant to read. The paths in `first` lead, whatever they are."""
    leading = [change for change in changes if change.label in first]
    rest = [c for c in changes if c.label not in first and not is_housekeeping(c)]
    outputs = Counter(output_folder(c.exact_path) for c in rest)
    outputs = Counter({name: n for name, n in outputs.items() if name and n > _BRIEF_OUTPUT_FILES})
    if outputs:
        rest = [c for c in rest if output_folder(c.exact_path) not in outputs]
    folded: Counter[str] = Counter()
    if len(leading) + len(rest) > _BRIEF_FILES:
        rest, folded = _fold(rest)
    shown = (leading + rest)[:_BRIEF_FILES]
    budget = _BRIEF_LINES_IN_ALL
    for change in shown:
        diff = await workspace.diff(change)
        if inside := folded[change.label]:
            diff = replace(diff, remark=f"with {counted(inside, 'path')} inside")
        show_heading(terminal, diff, indent="  ")
        lines = _lines(diff.hunks)
        count = min(len(lines), _BRIEF_LINES, budget)
        budget -= count
        for line in lines[:count]:
            cut = line if len(line) <= _BRIEF_WIDTH else line[:_BRIEF_WIDTH] + "… (cut)"
            terminal.line(f"    {cut}", fg=_LINE_COLOURS.get(line[:1]))
        if len(lines) > count:
            signs = Counter(line[:1] for line in lines)
            whole = f"{signs['+']:,} added and {signs['-']:,} removed in all"
            terminal.line(f"    … {counted(len(lines) - count, 'more line')} ({whole})", dim=True)
    for name, count in outputs.items():
        terminal.line(
            f"  … {counted(count, 'change')} to build output in {inert_line(name)}/", dim=True
        )
    named = [c for c in (leading + rest)[_BRIEF_FILES:] if c.kind == "created"][:_NAMED_FILES]
    show_names(terminal, "Also created", [*map(name_of, named)])
    inside = outputs.total() + sum(folded[change.label] for change in shown)
    if left_out := len(changes) - len(shown) - inside:
        only_housekeeping = len(shown) == len(leading) + len(rest)
        where = " to git's files or caches" if only_housekeeping else ""
        terminal.line(f"  … {counted(left_out, 'change')}{where} not shown", dim=True)


def show_names(terminal: Terminal, heading: str, names: list[str]) -> None:
    if not names:
        return
    width, text = terminal.width, f"{heading}: {', '.join(names)}"
    terminal.line(
        textwrap.fill(
            text,
            width,
            break_long_words=False,
            break_on_hyphens=False,
            initial_indent="  ",
            subsequent_indent="    ",
        )
    )


def _fold(changes: list[Change]) -> tuple[list[Change], Counter[str]]:
    """Let each new or deleted directory stand for what came or went with it, and count that."""
    tops: dict[str, str] = {}
    kept, folded = [], Counter[str]()
    for change in changes:  # In path order, so a directory comes before what is in it.
        top = None if change.kind == "renamed" else tops.get(change.label.rpartition("/")[0])
        if top:
            folded[top] += 1
        else:
            kept.append(change)
        if change.kind in ("created", "deleted"):
            tops[change.label] = top or change.label
    return kept, folded


async def show_whole(terminal: Terminal, workspace: Workspace, changes: list[Change]) -> None:
    """A unified diff. The heading above each file is ignored by `patch`."""
    for change in changes:
        diff = await workspace.diff(change)
        show_heading(terminal, diff, indent="")
        if diff.hunks:
            terminal.write(diff.header, bold=True)
        show_hunks(terminal, diff.hunks)


async def show_net(terminal: Terminal, workspace: Workspace, changes: list[Change]) -> None:
    """`show_whole`, but git's objects, refs and logs are only counted. Its hooks are shown."""
    shown = [change for change in changes if not _is_bookkeeping(change)]
    await show_whole(terminal, workspace, shown)
    if folded := len(changes) - len(shown):
        terminal.line(f"… {counted(folded, 'change')} to git's files or caches not shown", dim=True)


def _is_bookkeeping(change: Change) -> bool:
    is_link = bool(change.after and change.after.type == "symlink")
    return is_housekeeping(change) and not runs_outside(
        change.root, change.exact_path, is_link=is_link
    )


def show_hunks(terminal: Terminal, hunks: str) -> None:
    for line in _lines(hunks):
        terminal.line(line, fg=_LINE_COLOURS.get(line[:1]))


def _lines(hunks: str) -> list[str]:
    return [line.removesuffix("\r") for line in hunks.split("\n")[:-1]]


def show_heading(terminal: Terminal, diff: FileDiff, indent: str) -> None:
    change = diff.change
    terminal.end_line()
    terminal.write(f"{indent}{change.kind:<9}", fg=_COLOURS[change.kind])
    terminal.write(name_of(change), bold=True)
    terminal.write(f"  ({diff.remark})" if diff.remark else "", dim=True)
    terminal.end_line()
