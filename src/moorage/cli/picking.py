"""Stepping through a change's files and hunks at a terminal, to take some and not others."""

import os
import re
import sys
from dataclasses import dataclass, field

from moorage.cli.changes import show_brief, show_heading, show_hunks
from moorage.cli.terminal import Terminal, has_terminal
from moorage.core.effects import Change, steps_of
from moorage.core.errors import StateError, UsageError
from moorage.core.renames import move_sources
from moorage.runtime.history.journal import Place, exact_label, place_of, repository_of
from moorage.runtime.path_kinds import is_always_output
from moorage.runtime.workspace import Workspace

_HUNK_START = re.compile(r"^(?=@@ )", re.MULTILINE)
_HELP = """y  take this
n  leave this
a  take this and the rest of the file
d  leave this and the rest of the file
q  leave all the rest, and go on with what is taken
x  stop, and decide nothing"""


@dataclass
class Picked:
    """As `Workspace.approve` takes them."""

    only: list[str] = field(default_factory=list)
    hunks: dict[str, list[int]] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return not (self.only or self.hunks)


async def pick(terminal: Terminal, workspace: Workspace, changes: list[Change]) -> Picked | None:
    """`None` if the person stops without deciding."""
    picked, groups = Picked(), _groups(changes)
    for number, group in enumerate(groups, start=1):
        position, hunks = f"({number}/{len(groups)})", []
        if len(group) == 1:
            diff = await workspace.diff(group[0])
            hunks = _HUNK_START.split(diff.hunks)[1:]
        if len(hunks) > 1:
            show_heading(terminal, diff, indent="")
            answer = await _pick_hunks(terminal, position, _names(group)[0], hunks, picked)
        else:
            await show_brief(terminal, workspace, group, [group[0].label])
            if (answer := await _ask(terminal, f"{position} Take this change")) in "ya":
                picked.only += _names(group)
        if answer in "qx":
            return picked if answer == "q" else None
    return picked


async def _pick_hunks(
    terminal: Terminal, position: str, name: str, hunks: list[str], picked: Picked
) -> str:
    answer = "y"
    for number, hunk in enumerate(hunks, start=1):
        if answer in "yn":
            show_hunks(terminal, hunk)
            answer = await _ask(terminal, f"{position} Take hunk {number} of {len(hunks)}")
        if answer in "ya":
            picked.hunks.setdefault(name, []).append(number)
    return answer


async def _ask(terminal: Terminal, question: str) -> str:
    while (answer := await terminal.ask(f"{question} [y,n,a,d,q,x,?]? ")) is not None:
        if (letter := {"yes": "y", "no": "n"}.get(answer.lower(), answer.lower())) in set("ynadqx"):
            return letter
        terminal.line(_HELP, dim=True)
    return "x"


def _names(group: list[Change]) -> list[str]:
    return [os.fsdecode(exact_label(place_of(step))) for step in steps_of(group)]


def _groups(changes: list[Change]) -> list[list[Change]]:
    """What has to be taken together, or makes no sense apart.

    A directory's name selects all that is below it, so a new directory that is filled is asked
    about file by file, and any other changed directory as a whole.
    """
    steps = sorted(steps_of(changes), key=place_of)
    parents = {(step.root, step.path.rpartition(b"/")[0]) for step in steps}
    implied = {place_of(step) for step in steps if step.before is None} & parents
    leaders: dict[Place, Place] = {}

    def leader(place: Place) -> Place:
        while (above := leaders.setdefault(place, place)) != place:
            place = above
        return place

    for root, path in map(place_of, steps):
        parent = root, path.rpartition(b"/")[0]
        is_bound = parent in leaders and (parent not in implied or is_always_output(parent[1]))
        leaders[root, path] = repository_of((root, path)) or (parent if is_bound else (root, path))
    for target, source in move_sources(steps).items():
        leaders[leader(target)] = leader(place_of(source))
    groups: dict[Place, list[Change]] = {}
    for change in changes:
        place = change.root, change.exact_path
        if place not in implied or repository_of(place) or is_always_output(place[1]):
            groups.setdefault(leader(place), []).append(change)
    return [*groups.values()]


async def pick_or_refuse(workspace: Workspace, changes: list[Change]) -> Picked:
    """For `--interactive`."""
    if not has_terminal():
        raise UsageError("--interactive needs a terminal.", "Select with --only instead.")
    if (picked := await pick(Terminal(sys.stderr), workspace, changes)) is None:
        raise StateError("Stopped. Nothing was decided or changed.")
    return picked
