"""Deciding from a command's effects whether a person must be asked."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator

from moorage.core.effects import FOLDER, GIT, Change, Entry, Root, Step, path_label, steps_of
from moorage.core.events import Concern
from moorage.core.git_index import staged_paths
from moorage.core.git_paths import git_path
from moorage.core.results import Mode
from moorage.core.store import JournalEntry, WorkspaceStore
from moorage.runtime.path_kinds import is_disposable, is_inert_git_config, runs_outside
from moorage.runtime.rules import RuleBook, labels_of
from moorage.runtime.stand_ins import stand_ins

Place = tuple[str, bytes]
ReadBlob = Callable[[str], bytes]

_SET_ID = stat.S_ISUID | stat.S_ISGID
_DESCRIPTIONS = {
    "ask": "Every change needs approval in ask mode",
    "deletes": "Deletes what was here before this session",
    "empties": "Empties a file that was here before this session",
    "runs-outside": "Changes a file that runs outside the sandbox",
    "protected": "Changes a path that the settings protect",
    "unstages-outside": "Tells git that files outside this folder were deleted",
}


async def find_concerns(
    store: WorkspaceStore,
    session: str,
    mode: Mode,
    changes: list[Change],
    read: ReadBlob,
    rules: RuleBook,
) -> tuple[Concern, ...]:
    """The reasons to ask about `changes`. With none, they may be applied."""
    if mode == "trust":
        return ()
    steps = [step for step in steps_of(changes) if not _is_plain_directory(step)]
    losses = list(_losses(changes))
    made_here = _made_in(await store.journal(session=session)) if losses else set()
    found: dict[str, list[str]] = {rule: [] for rule in _DESCRIPTIONS}
    for rule, place in losses:
        if place not in made_here:
            found[rule].append(path_label(*place))
    standing_in = stand_ins(store.roots)
    for step in steps:
        label = path_label(step.root, step.path)
        stands_in = step.root == FOLDER and (step.path.lower() + b"/").startswith(standing_in)
        if stands_in or _runs_outside(step, read):
            found["runs-outside"].append(label)
        if rules.protects(label):
            found["protected"].append(label)
        if step.root == GIT and step.path == b"index":
            found["unstages-outside"] += _unstaged_outside(step, store.roots, read)
    found = {rule: [p for p in paths if not rules.allows(rule, p)] for rule, paths in found.items()}
    asks = mode == "ask" and not all(rules.allows("changes", path) for path in labels_of(changes))
    return tuple(
        Concern(rule, _DESCRIPTIONS[rule], tuple(paths))
        for rule, paths in found.items()
        if paths or (asks and rule == "ask")
    )


def _is_plain_directory(step: Step) -> bool:
    return all(entry is None or entry.type == "directory" for entry in (step.before, step.after))


def _losses(changes: list[Change]) -> Iterator[tuple[str, Place]]:
    """Each path whose content would be gone. A move loses nothing, nor do the folders it leaves."""
    moved_from = _ancestors(
        (change.root, old) for change in changes if (old := change.exact_old_path)
    )
    packs_refs = any(change.after and change.path.endswith("packed-refs") for change in changes)
    for change in changes:
        before, after = change.before, change.after
        if before is None:
            continue
        path = change.exact_old_path or change.exact_path
        git = git_path(change.root, path)
        if is_disposable(change.root, path) or (packs_refs and git and b"refs/" in git.inner):
            continue
        place = (change.root, path)
        is_hidden_away = is_disposable(change.root, change.exact_path)  # It could then go unasked.
        if before.type == "directory":
            is_gone = after is None or after.type != "directory"
            if is_gone and not git and not _was_moved(place, moved_from):
                yield "deletes", place
        elif after is None or after.type != before.type or is_hidden_away:
            yield "deletes", place
        elif before.size and not after.size:
            yield "empties", place


def _was_moved(directory: Place, moved_from: set[Place]) -> bool:
    return directory in moved_from or not moved_from.isdisjoint(_ancestors([directory]))


def _ancestors(places: Iterable[Place]) -> set[Place]:
    found: set[Place] = set()
    for root, path in places:
        while (path := path.rpartition(b"/")[0]) and (root, path) not in found:
            found.add((root, path))
    return found


def _made_in(journal: list[JournalEntry]) -> set[Place]:
    """The paths whose content a session made itself. A file that it only moved is not one."""
    made: set[Place] = set()
    for entry in journal:
        for change in entry.changes:
            place = (change.root, change.exact_path)
            if change.kind == "deleted":
                made.discard(place)
            elif change.kind == "created" and entry.kind != "undo":
                made.add(place)
            elif (old := (change.root, change.exact_old_path or b"")) in made:
                made.remove(old)
                made.add(place)
    return made


def _runs_outside(step: Step, read: ReadBlob) -> bool:
    after = step.after
    if _set_id_bits(after):
        return True
    if not runs_outside(step.root, step.path, is_link=bool(after and after.type == "symlink")):
        return False
    is_new_config = step.before is None and step.path.endswith(b".git/config")
    if is_new_config and after and after.type == "file" and after.digest and after.size < 1024:
        return not is_inert_git_config(read(after.digest))
    return True


def _set_id_bits(entry: Entry | None) -> int:
    return entry.mode & _SET_ID if entry and entry.type == "file" else 0


def _unstaged_outside(step: Step, roots: tuple[Root, ...], read: ReadBlob) -> list[str]:
    """In a subfolder of a repository, git sees the rest as missing, and `commit -a` records it."""
    top = os.path.dirname(roots[-1].path)
    inside = os.fsencode(os.path.relpath(roots[0].path, top)) + b"/"
    before, after = (
        set(staged_paths(read(entry.digest))) if entry and entry.digest else set()
        for entry in (step.before, step.after)
    )
    outside = (path for path in sorted(before - after) if not path.startswith(inside))
    return [path.decode(errors="replace") for path in outside]
