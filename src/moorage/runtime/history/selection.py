"""Choosing part of a change, by path or by hunk, in a way that leaves the folder consistent."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Step, path_label
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.line_diff import compare, with_edits
from moorage.core.renames import move_sources
from moorage.core.store import WorkspaceStore
from moorage.core.text import counted, inert_line, listed
from moorage.core.text_merge import Keep
from moorage.core.threads import run_to_end
from moorage.runtime.diffs import NotTextError, read_lines
from moorage.runtime.history.journal import Place, exact_label, place_of, repository_of, upwards

PathName = str | os.PathLike[str]
Only = PathName | Iterable[PathName] | None
"""Files or directories, relative to the folder. `None` is all of a change."""
Hunks = Mapping[str, Collection[int]] | None
"""For a file, the hunks to take, numbered from 1 in the order of its diff."""

_UNCHANGED = "Nothing was changed."


class Selection(Struct, frozen=True):
    """With neither `paths` nor `hunks`, all of a change. Without `keep`, a conflict is refused."""

    paths: tuple[bytes, ...] = ()
    hunks: tuple[tuple[bytes, tuple[int, ...]], ...] = ()
    keep: Keep | None = None

    @property
    def is_partial(self) -> bool:
        return bool(self.paths or self.hunks)


def selection_of(folder: str, only: Only, hunks: Hunks, keep: Keep | None) -> Selection:
    if keep not in (None, *get_args(Keep)):
        raise UsageError(f"Cannot keep {keep!r}.", f"Choose from {', '.join(get_args(Keep))}.")
    names = [only] if isinstance(only, str | os.PathLike) else only or ()
    selection = Selection(
        tuple(label_within(folder, name) for name in names),
        tuple((label_within(folder, name), (*n,)) for name, n in (hunks or {}).items() if n),
        keep,
    )
    if not selection.is_partial and (only is not None or hunks is not None):
        raise UsageError("No path or hunk is selected.", "Name one, or leave the selection out.")
    return selection


def label_within(folder: str, name: PathName) -> bytes:
    """A path as the user gave it, in the form of `exact_label`. The folder itself is empty."""
    path = os.path.relpath(os.path.join(folder, name), folder)
    if not os.fspath(name) or path.partition("/")[0] == "..":
        shown = inert_line(os.fspath(name)) or "An empty name"
        raise UsageError(f"{shown} is not a path inside the folder.", _UNCHANGED)
    try:
        return b"" if path == "." else os.fsencode(path)
    except UnicodeEncodeError:
        raise UsageError("A path cannot hold half of a surrogate pair.", _UNCHANGED) from None


def chosen_places(steps: Sequence[Step], selection: Selection, subject: str) -> set[Place]:
    """Of the steps, with the new directories that they need. `subject` names their source."""
    by_place = {place_of(step): step for step in steps}
    if not selection.is_partial:
        return set(by_place)
    names = {*selection.paths, *(name for name, _ in selection.hunks)}
    chosen, unmatched = set[Place](), set(names)
    for place in by_place:
        if matches := names.intersection([b"", *upwards(exact_label(place))]):
            chosen.add(place)
            unmatched -= matches
    if unmatched:
        raise NotFoundError(
            f"{subject} did not change {_shown(min(unmatched))}.",
            f"{_UNCHANGED} `moorage diff` lists the paths.",
        )
    _check_moves(steps, chosen)
    chosen |= _new_parents(by_place, chosen)
    _check_git(by_place.keys() - chosen, chosen, selection)
    return chosen


async def split(
    store: WorkspaceStore,
    steps: Sequence[Step],
    selection: Selection,
    blobs: BlobWriter,
    subject: str = "The command",
) -> tuple[list[Step], list[Step]]:
    """The steps that are selected, and those that would then complete the change."""
    places, hunks = chosen_places(steps, selection, subject), dict(selection.hunks)
    taken, rest = [], []
    for step in steps:
        if place_of(step) not in places:
            rest.append(step)
        elif not (hunks and (numbers := hunks.pop(exact_label(place_of(step)), None))):
            taken.append(step)
        else:
            taken.append(part := await _with_hunks(store, step, set(numbers), blobs))
            rest += [] if part is step else [replace(step, before=part.after)]
    if hunks:
        raise _has_no_hunks(next(iter(hunks)), "a directory")
    return taken, rest


async def _with_hunks(
    store: WorkspaceStore, step: Step, numbers: set[int], blobs: BlobWriter
) -> Step:
    label = exact_label(place_of(step))
    if _has_directory(step):
        raise _has_no_hunks(label, "a directory")
    try:
        old, new = await read_lines(store, step.before), await read_lines(store, step.after)
    except NotTextError as reason:
        raise _has_no_hunks(label, str(reason)) from None
    hunks = await run_to_end(lambda: compare(old, new).hunks())
    if unknown := numbers.difference(range(1, len(hunks) + 1)):
        raise UsageError(
            f"{_shown(label)} has {counted(len(hunks), 'hunk')}, so there is no hunk "
            f"{min(unknown)}.",
            _UNCHANGED,
        )
    if len(numbers) == len(hunks):
        return step
    if not (step.before and step.after and step.before.type == step.after.type == "file"):
        raise _has_no_hunks(label, "not a file on both sides")
    data = with_edits(old, new, (edit for number in sorted(numbers) for edit in hunks[number - 1]))
    after = replace(step.after, size=len(data), digest=blobs.put(data), inode=0)
    return replace(step, after=after)


def _has_directory(step: Step) -> bool:
    return any(entry and entry.type == "directory" for entry in (step.before, step.after))


def _new_parents(steps: Mapping[Place, Step], chosen: set[Place]) -> set[Place]:
    needed = set[Place]()
    for root, path in (place for place in chosen if steps[place].after):
        parent = path
        while (parent := parent.rpartition(b"/")[0]) and (root, parent) not in needed:
            step = steps.get((root, parent))
            if step is None or (step.before and step.before.type == "directory"):
                break
            if step.before and (root, parent) not in chosen:
                inner, outer = (inert_line(path_label(root, each)) for each in (path, parent))
                raise UsageError(
                    f"{inner} needs the file {outer} to become a directory.",
                    f"{_UNCHANGED} Select {outer} too.",
                )
            needed.add((root, parent))
    return needed


def _check_moves(steps: Sequence[Step], chosen: set[Place]) -> None:
    for target, source in move_sources(sorted(steps, key=place_of)).items():
        if (target in chosen) != (place_of(source) in chosen):
            old, new = (inert_line(path_label(*place)) for place in (place_of(source), target))
            raise UsageError(
                f"That is half of a rename, from {old} to {new}.",
                f"{_UNCHANGED} Select both names, or neither.",
            )


def _check_git(others: set[Place], chosen: set[Place], selection: Selection) -> None:
    by_hunk = {name for name, _ in selection.hunks}
    others = others | {place for place in chosen if exact_label(place) in by_hunk}
    if parted := set(filter(None, map(repository_of, others))).intersection(
        map(repository_of, chosen)
    ):
        names = listed(sorted(path_label(*place).rstrip("/") for place in parted))
        raise UsageError(
            "That is only part of git's own files, which would damage the repository.",
            f"{_UNCHANGED} Select all of {names}, or none of it.",
        )


def _has_no_hunks(label: bytes, reason: str) -> UsageError:
    return UsageError(
        f"{_shown(label)} cannot be taken by hunks: it is {reason}.",
        f"{_UNCHANGED} Select the whole path.",
    )


def _shown(label: bytes) -> str:
    return inert_line(label.decode(errors="replace")) or "anything"
