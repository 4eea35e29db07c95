"""Working out the changes of an undo, a redo or a restore. Nothing here changes the files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from moorage.core.effects import FOLDER, Change, Step, changes_of, path_label, steps_of
from moorage.core.errors import ConflictError, NotFoundError, StateError
from moorage.core.git_paths import git_path
from moorage.core.records import TurnInfo
from moorage.core.store import BlobBatch, JournalEntry, WorkspaceStore
from moorage.core.text_merge import Keep
from moorage.runtime.history.journal import Place, TurnEffects, place_of, repository_of
from moorage.runtime.history.reconcile import Chains, Reconciler, chains_of, net_steps
from moorage.runtime.history.refusals import expiry
from moorage.runtime.history.selection import Selection, chosen_places
from moorage.runtime.history.stored_steps import as_reversed_now, with_known_owners
from moorage.runtime.policy.build_output import FindOutput


class Reverted(NamedTuple):
    """If it `is_partial`, the turn is then neither wholly in effect nor wholly undone."""

    changes: list[Change]
    left: tuple[str, ...]
    notes: tuple[str, ...]
    is_partial: bool = False


@dataclass
class Reverter:
    """Use it once. `verb` names the request in errors. Merged content goes to `blobs`."""

    store: WorkspaceStore
    find_output: FindOutput
    blobs: BlobBatch
    verb: str
    keep: Keep | None
    _notes: list[str] = field(default_factory=list)

    async def undo(self, turn: TurnInfo, selection: Selection) -> Reverted:
        journal = await self.store.journal(turn=turn.id)
        if not journal:
            raise StateError(f"Turn {turn.id} changed no file, so there is nothing to undo.")
        if turn.undone:
            raise StateError(f"Turn {turn.id} is already undone.", "`moorage redo` puts it back.")
        standing = TurnEffects(journal).standing.values()
        everything = chains_of(await self._reversed(turn, [s for each in standing for s in each]))
        subject = f"What remains of turn {turn.id}" if turn.partly_undone else f"Turn {turn.id}"
        places = chosen_places(net_steps(everything), selection, subject)
        # A redo brings a repository to a state of its own, from which the next undo starts.
        redone = [i for i, e in enumerate(journal) if e.kind == "redo" and e.repositories]
        is_partial = len(places) < len(everything)
        chosen = {place: everything[place] for place in places}
        reverted = await self._fit(chosen, journal[max(redone, default=0) :], not is_partial)
        return reverted._replace(is_partial=is_partial)

    async def redo(self, turn: TurnInfo) -> Reverted:
        if not (undos := TurnEffects(await self.store.journal(turn=turn.id)).undos):
            raise StateError(f"Turn {turn.id} is not undone, so there is nothing to redo.")
        steps = await self._reversed(turn, [*steps_of(undos[-1].changes)])
        reverted = await self._fit(chains_of(steps), undos[-1:], is_whole=len(undos) == 1)
        return reverted._replace(is_partial=len(undos) > 1)

    async def restore(self, entries: Sequence[JournalEntry]) -> Reverted:
        steps = []
        for entry in reversed(entries):
            turn = await self.store.turn(entry.turn)
            assert turn is not None
            steps += await self._reversed(turn, [*steps_of(entry.changes)])
        return await self._fit(chains_of(steps), entries, is_whole=True)

    async def _reversed(self, turn: TurnInfo, steps: list[Step]) -> list[Step]:
        steps, notes = await with_known_owners(self.store, turn, map(Step.reversed, steps[::-1]))
        self._notes += notes
        return steps

    async def _fit(
        self, chains: Chains, entries: Sequence[JournalEntry], is_whole: bool
    ) -> Reverted:
        self._check_roots(chains)
        moved_on = await self._repositories_changed_since(entries, net_steps(chains))
        names = [path_label(*place).rstrip("/") for place in moved_on]
        if moved_on and self.keep is None:
            raise ConflictError(
                f"Cannot {self.verb}, because the git repository {names[0]} was changed since, and "
                "may need the objects that would be removed.",
                "Nothing was changed. Use git revert or git reset instead, or choose to keep the "
                "current side, which reverts only the working files.",
                names,
            )
        chains = {p: chain for p, chain in chains.items() if repository_of(p) not in moved_on}
        reconciler = Reconciler(
            self.store, self.find_output, self.blobs, self.keep, may_leave_folders=True
        )
        fitted = await reconciler.fit(chains)
        await self._check_nothing_is_lost(fitted.steps)
        is_whole = is_whole and not fitted.left
        steps = await as_reversed_now(self.store, fitted.steps, is_whole=is_whole)
        return Reverted(changes_of(steps), (*names, *fitted.left), (*fitted.notes, *self._notes))

    def _check_roots(self, chains: Chains) -> None:
        roots = {root.name for root in self.store.roots}
        if paths := [path_label(*place) for place in chains if place[0] not in roots]:
            raise ConflictError(
                f"Cannot {self.verb}, because the turn changed a git directory outside the folder, "
                "which this workspace does not have.",
                "Nothing was changed. An export or a fork leaves it with the original folder.",
                sorted(paths),
            )

    async def _check_nothing_is_lost(self, steps: list[Step]) -> None:
        """After `gc`, the folder may hold the last copy of what the steps would remove."""
        safe = {None, *self.blobs.held, *(step.after.digest for step in steps if step.after)}
        unstored = set[Place]()
        for step in steps:
            if step.before and step.before.digest not in safe:
                try:
                    await self.store.read_blob(step.before.digest or "", 0, 0)
                except NotFoundError:
                    unstored.add(place_of(step))
        if paths := [path for root, path in unstored if root == FOLDER]:
            unstored -= {(FOLDER, path) for path in await self.find_output(paths)}
        if unstored:
            raise expiry(self.verb, [path_label(*place) for place in unstored])

    async def _repositories_changed_since(
        self, entries: Sequence[JournalEntry], steps: list[Step]
    ) -> list[Place]:
        """A commit that the user made since may rest on the very objects that would be removed."""
        at_risk = {
            (step.root, git.directory)
            for step in steps
            if (git := git_path(step.root, step.path))
            and (git.is_index or (git.is_object and step.after is None))
        }
        changed = []
        for place in sorted(at_risk):
            states = [r for e in entries for r in e.repositories if (r.root, r.directory) == place]
            is_unbroken = all(earlier.after == later.before for earlier, later in pairwise(states))
            now = await self.store.repository_fingerprint(*place)
            if not (states and is_unbroken and states[-1].after == now):
                changed.append(place)
        return changed
