"""Merging a branch into the folder, as one turn that the policy judges."""

from dataclasses import dataclass

from moorage.core import events
from moorage.core.effects import Step, changes_of
from moorage.core.errors import StateError
from moorage.core.records import new_id
from moorage.core.results import BashResult, Mode
from moorage.core.store import BlobBatch, Commit, FileUpdate, WorkspaceStore
from moorage.core.text import listed
from moorage.runtime.branches.view import BranchView
from moorage.runtime.history.git_merge import by_repository, merge_repository
from moorage.runtime.history.journal import Place, place_of
from moorage.runtime.history.reconcile import Reconciler, chains_of
from moorage.runtime.history.selection import Selection, split
from moorage.runtime.history.stored_steps import as_reversed_now
from moorage.runtime.lease import SharedLease
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.policy.concerns import Policy
from moorage.runtime.policy.git_view import Contents
from moorage.runtime.transaction.outcome import Verdict, outcome_events


@dataclass
class Merger:
    """Use it once, with the sole right to the files. `store` is the folder's."""

    store: WorkspaceStore
    lease: SharedLease
    policy: Policy
    view: BranchView

    async def merge(self, selection: Selection, mode: Mode, dry_run: bool) -> BashResult:
        """Or raise `NotAppliedError`."""
        name, blobs = self.view.log.name, self.store.blob_batch()
        if not (steps := (await self.view.files()).net_steps):
            raise StateError(f"The branch {name} has nothing to merge.")
        selected, _ = await split(self.store, steps, selection, blobs, f"The branch {name}")
        offered, steps, notes = await self._fitted(selected, selection, blobs)
        if not offered:
            raise StateError(f"The branch {name} has nothing to merge.", " ".join(notes))
        changes, execution = changes_of(steps), new_id("x")
        if dry_run or mode == "read-only":
            return BashResult(execution, 0, "", "", "exited", "discarded", changes, notes=notes)
        recorder = Recorder(self.store, self.lease, new_id("s"), new_id("t"), mode)
        concerns = await self.policy.concerns(recorder.session, mode, changes, Contents(blobs.read))
        verdict = Verdict("applied" if changes else "unchanged", changes)
        if changes and concerns:
            verdict = Verdict("pending", changes, concerns=concerns)
        title = f"merge {name}"
        opening = events.SessionStarted(mode, title=title, merges=name)
        await self.store.commit(Commit(recorder.session, None, [opening]))
        state, started = await self.view.log.state(), events.CommandStarted(execution, title)
        finished = events.CommandFinished(execution, "exited", 0, verdict.outcome, notes=notes)
        payloads: list[events.EventData] = [
            events.TurnStarted("merge", title, mode),
            started,
            self.view.log.next_entry(state, "merge", recorder.turn, changes_of(offered)),
            *outcome_events(started, finished, [], verdict),
        ]
        if verdict.outcome == "applied":
            update = FileUpdate(recorder.turn, "command", changes, 0)
            await recorder.apply(update, None, *payloads, blobs=blobs.held)
        else:
            await recorder.record(*payloads, blobs=blobs.held)
        assert recorder.progress.execution is not None
        return recorder.progress.execution.result()

    async def _fitted(
        self, selected: list[Step], selection: Selection, blobs: BlobBatch
    ) -> tuple[list[Step], list[Step], tuple[str, ...]]:
        """The branch's steps that are settled, the folder's steps that settle them, and notes."""
        steps, groups = by_repository(selected)
        notes, staying = list[str](), set[Place]()
        for group in groups.values():
            merged = await merge_repository(self.store, blobs, self.view.log.name, group)
            steps, notes, staying = (
                steps + merged.steps,
                notes + merged.notes,
                staying | merged.staying,
            )
        reconciler = Reconciler(
            self.store, self.policy.build_output, blobs, selection.keep, may_leave_folders=True
        )
        fitted = await reconciler.fit(chains_of(steps), adds_parents=True)
        if fitted.left:
            notes.append(f"Left as they are in the folder: {listed([*fitted.left])}.")
            if not fitted.steps:
                # No undo could bring these back to the branch, since no file would have changed.
                remedy = f"{notes[-1]} The branch keeps its changes until you drop it."
                raise StateError("Nothing was merged, since no file would change.", remedy)
        # The user may have built since, so the sources that arrive must look newer than that.
        steps = await as_reversed_now(self.store, fitted.steps, is_whole=False)
        offered = [step for step in selected if place_of(step) not in staying]
        return offered, steps, (*fitted.notes, *notes)
