"""What the journal says: of one turn, of a stretch of turns, and of one path."""

from collections.abc import Iterable, Iterator, Sequence

from moorage.core import events
from moorage.core.effects import Change, Step, changes_of, path_label, same_entry, steps_of
from moorage.core.errors import NotFoundError
from moorage.core.git_paths import git_path
from moorage.core.records import TurnInfo
from moorage.core.store import JournalEntry, WorkspaceStore
from moorage.core.text import inert_line

Place = tuple[str, bytes]
"""A root, and a path below it."""

_REVERSALS = (events.EffectsUndone.type, events.EffectsRedone.type)


def place_of(step: Step) -> Place:
    return step.root, step.path


def repository_of(place: Place) -> Place | None:
    """The git directory that it is part of, if any."""
    return (place[0], git.directory) if (git := git_path(*place)) else None


def is_own_work(entry: JournalEntry) -> bool:
    """Whether the turn itself made the entry, and not an undo or a redo of the turn."""
    return entry.kind not in ("undo", "redo")


def net_changes(entries: Iterable[JournalEntry]) -> list[Change]:
    """What a run of entries did in all."""
    net: dict[Place, Step] = {}
    for entry in entries:
        for step in steps_of(entry.changes):
            first = net.get(place_of(step), step)
            net[place_of(step)] = Step(step.root, step.path, first.before, step.after)
    return changes_of(step for step in net.values() if not same_entry(step.before, step.after))


class TurnEffects:
    """How much of a turn is in effect, from its own entries.

    `standing` has, for each path that is not undone, the steps that changed it.
    `undos` are those that no redo has taken back, oldest first.
    """

    def __init__(self, entries: Iterable[JournalEntry]) -> None:
        self.standing: dict[Place, list[Step]] = {}
        self.undos: list[JournalEntry] = []
        set_aside = []
        for entry in entries:
            steps = [*steps_of(entry.changes)]
            if entry.kind == "undo":
                self.undos.append(entry)
                places = self.standing.keys() & map(place_of, steps)
                set_aside.append({place: self.standing.pop(place) for place in places})
            elif entry.kind == "redo":
                if self.undos:
                    self.undos.pop()
                    self.standing |= set_aside.pop()
                self.standing |= {place_of(step): [step] for step in steps}
            else:
                for step in steps:
                    self.standing.setdefault(place_of(step), []).append(step)


async def find_turn(store: WorkspaceStore, id: str) -> TurnInfo:
    if turn := await store.turn(id):
        return turn
    raise unknown_turn(id)


def unknown_turn(id: str) -> NotFoundError:
    return NotFoundError(f"This folder has no turn {inert_line(id)}.", "`moorage log` lists them.")


async def turn_changes(store: WorkspaceStore, turn: str) -> list[Change]:
    """What the turn's commands changed, whether or not it was undone since."""
    return net_changes(filter(is_own_work, await store.journal(turn=turn)))


async def turn_to_undo(store: WorkspaceStore, session: str | None) -> TurnInfo | None:
    """The turn that changed the files last, of those that are not wholly undone."""
    turn = await store.last_changed_turn(session, undone=False)
    if turn is None or not turn.partly_undone:
        return turn
    # Undoing part of an old turn does not make the rest of it the newest change.
    for entry in reversed(await store.journal(session=session)):
        if entry.kind != "undo" and (turn := await store.turn(entry.turn)) and not turn.undone:
            return turn
    return None


async def turn_to_redo(store: WorkspaceStore, session: str | None) -> TurnInfo | None:
    """The turn with the newest undo, whole or in part, that no redo has taken back."""
    whole = await store.last_changed_turn(session, undone=True)
    after = (await store.journal(turn=whole.id))[-1].number if whole else 0
    redone: dict[str, int] = {}
    for entry in reversed(await store.journal(session=session, after=after)):
        if entry.kind == "undo" and not redone.get(entry.turn):
            return await store.turn(entry.turn)
        redone[entry.turn] = redone.get(entry.turn, 0) + {"redo": 1, "undo": -1}.get(entry.kind, 0)
    return whole


async def entries_since(
    store: WorkspaceStore, turn: TurnInfo, session: str | None
) -> list[JournalEntry]:
    """Those of the turns that began after `turn`, and of undos and redos since it began."""
    order = [each.id for each in await store.turns()]
    later = set(order[: order.index(turn.id)])
    journal = await store.journal(session=session)
    earlier = [e for e in journal if e.turn not in later and not is_own_work(e)]
    recent = await _made_since(store, earlier, turn.started_at)
    return [entry for entry in journal if entry.turn in later or entry.number in recent]


async def _made_since(store: WorkspaceStore, reversals: list[JournalEntry], time: str) -> set[int]:
    """An entry has no time, but each undo and redo has one event, and in the same order."""
    counts: dict[str, int] = {}
    for session in {entry.session for entry in reversals}:
        for event in await store.read_events(session, types=_REVERSALS):
            if event.at >= time and isinstance(event.data, events.Reversal):
                counts[event.data.turn] = counts.get(event.data.turn, 0) + 1
    found = set()
    for entry in reversed(reversals):
        if counts.get(entry.turn):
            counts[entry.turn] -= 1
            found.add(entry.number)
    return found


def turns_touching(journal: Sequence[JournalEntry], label: bytes) -> set[str]:
    """Those that changed a path or anything below it, also under a file's earlier names."""
    names, found = {label}, set()
    for entry in filter(is_own_work, reversed(journal)):
        for change in entry.changes:
            *old, new = (exact_label(place_of(step)) for step in steps_of([change]))
            if any(names.intersection([b"", *upwards(each)]) for each in (*old, new)):
                found.add(entry.turn)
            if new in names:
                names.update(old)
    return found


def exact_label(place: Place) -> bytes:
    """`path_label`, with no byte replaced."""
    return path_label(place[0], "").encode() + place[1]


def upwards(path: bytes) -> Iterator[bytes]:
    """The path, and then each directory above it."""
    while path:
        yield path
        path = path.rpartition(b"/")[0]
