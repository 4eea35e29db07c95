"""Recording what a wrapped program has changed as a turn, and applying it under the policy."""

from dataclasses import dataclass

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import Change, changes_of, path_label
from moorage.core.events import Concern
from moorage.core.records import new_id
from moorage.core.results import BashResult, Mode
from moorage.core.settings import Limits
from moorage.core.store import BlobBatch, FileUpdate, NotAppliedError, WorkspaceStore
from moorage.core.text import listed, valid_text
from moorage.core.wrapping import LiveView, Snapshot
from moorage.runtime.branches.registry import Branches
from moorage.runtime.history.reconcile import Reconciler, chains_of
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.log.recovery import halt
from moorage.runtime.log.turn_state import read_progress
from moorage.runtime.policy.concerns import Policy
from moorage.runtime.policy.git_view import Contents
from moorage.runtime.transaction.file_access import FileAccess
from moorage.runtime.transaction.outcome import Verdict, outcome_events
from moorage.runtime.transaction.sqlite_reads import without_reads

_MOST_PROMPTS = 20


class Label(Struct, frozen=True):
    """What is kept with a view. `prompts` are those whose changes are not settled."""

    session: str
    mode: Mode
    program: str
    prompts: tuple[str, ...] = ()
    waiting: str | None = None
    """The turn that has those changes, if it waits for approval."""
    command: str = ""
    """The program and its arguments, which name work that has no prompt."""

    @property
    def title(self) -> str:
        prompted = self.prompts and f"{self.program}: {'; '.join(self.prompts)}"
        return valid_text(prompted or self.command or self.program)


@dataclass
class Checkpointing:
    """The parts of a workspace that checkpoints need."""

    store: WorkspaceStore
    branches: Branches
    files: FileAccess
    policy: Policy
    limits: Limits


class Checkpoints:
    """Those of one view. Make one call at a time.

    While one waits for approval, each later one takes its place, with the changes of both. So the
    folder is always at some point of the program's history, and one answer decides all of it.
    """

    def __init__(self, parts: Checkpointing, view: LiveView, *, is_recovered: bool = False) -> None:
        self.label = msgspec.json.decode(view.label, type=Label)
        self._parts = parts
        self._view = view
        self._earlier_prompts = self.label.prompts
        self._prompt: tuple[str, ...] = ()
        self.is_unfinished = is_recovered
        """Whether a checkpoint was begun and not recorded."""

    def set_prompt(self, prompt: str | None) -> None:
        """Name the work from now on."""
        self._prompt = (prompt,) if prompt else ()
        self._relabel(prompts=self._prompts())

    async def is_decided(self) -> bool:
        """Whether a checkpoint that was waiting has been approved, denied or cancelled."""
        turn = self.label.waiting and await self._parts.store.turn(self.label.waiting)
        return bool(turn and turn.state != "waiting")

    async def follow(self, *, everywhere: bool = False) -> None:
        """Show the program what others have changed, and what became of its own changes."""
        async with self._parts.files.locked():
            await self._catch_up()
            await self._view.follow(everywhere=everywhere)

    async def take(
        self, mode: Mode, *, code: int = 0, notes: tuple[str, ...] = ()
    ) -> BashResult | None:
        """Return `None` if nothing has changed. `code` and `notes` tell how the program ended."""
        async with self._parts.files.exclusive():
            await self._catch_up()
            recorder = await self._parts.branches.recorder(self.label.session, new_id("t"), mode)
            blobs = recorder.store.blob_batch()
            self.is_unfinished = True
            snapshot = await self._view.collect(blobs)
            raced = snapshot.raced
            steps, reads = await without_reads(
                self._parts.store,
                snapshot.steps,
                blobs,
                lambda step: path_label(step.root, step.path) in raced,
            )
            snapshot, notes = replace(snapshot, steps=steps), (*notes, *reads)
            verdict = await self._judge(recorder, snapshot, blobs)
            if result := await self._kept_waiting(verdict):
                self.is_unfinished = False
                return result
            if verdict.outcome != "unchanged":
                finished = events.CommandFinished(
                    new_id("x"), "exited", code, "discarded", notes=notes
                )
                verdict = await self._record(recorder, finished, verdict, snapshot, blobs)
            self.is_unfinished = False
            if verdict.outcome == "pending":
                self._earlier_prompts = self._prompts()
                self._relabel(mode=mode, prompts=self._earlier_prompts, waiting=recorder.turn)
            else:
                self._settle()
        return recorder.progress.execution.result() if recorder.progress.execution else None

    async def _catch_up(self) -> None:
        await self._parts.branches.layers_for(self.label.session)
        await self._view.look()
        if await self.is_decided():
            self._settle()

    async def _kept_waiting(self, verdict: Verdict) -> BashResult | None:
        """The result of the checkpoint that waits, if it has just these changes. Else cancel it."""
        store = self._parts.store
        if not (self.label.waiting and (turn := await store.turn(self.label.waiting))):
            return None
        execution = (await read_progress(store, turn)).execution
        assert execution is not None
        result = execution.result()
        if (result.outcome, result.changes) == (verdict.outcome, verdict.changes):
            return result
        await halt(store, turn.id, events.TurnCancelled())
        return None

    def _settle(self) -> None:
        # Otherwise the view's last snapshot is not the one that was decided, and is taken again.
        if not self.is_unfinished:
            self._view.settle()
            self._earlier_prompts = ()
        self._relabel(prompts=self._prompts(), waiting=None)

    def _prompts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self._earlier_prompts, *self._prompt]))[-_MOST_PROMPTS:]

    def _relabel(self, **changes: object) -> None:
        if (label := replace(self.label, **changes)) != self.label:
            self.label = label
            self._view.set_label(msgspec.json.encode(label))

    async def _judge(self, recorder: Recorder, snapshot: Snapshot, blobs: BlobBatch) -> Verdict:
        policy, mode = self._parts.policy, recorder.mode
        if not snapshot.steps:
            return Verdict("unchanged", [])
        if mode == "read-only":
            return Verdict("discarded", changes_of(snapshot.steps))
        reconciler = Reconciler(
            recorder.store, policy.build_output, blobs, None, may_leave_folders=True
        )
        try:
            fitted = await reconciler.fit(
                chains_of(snapshot.steps), snapshot.raced, adds_parents=True
            )
        except NotAppliedError as error:
            return await self._held_back(recorder, snapshot, blobs, error)
        if not (changes := changes_of(fitted.steps)):
            return Verdict("unchanged", [])
        if concerns := await self._concerns(recorder, changes, blobs):
            return Verdict("pending", changes_of(snapshot.steps), concerns=concerns)
        left = [f"Left as they are in the folder: {listed([*fitted.left])}."] if fitted.left else []
        return Verdict("applied", changes, notes=tuple(map(valid_text, (*fitted.notes, *left))))

    async def _concerns(
        self, recorder: Recorder, changes: list[Change], blobs: BlobBatch
    ) -> tuple[Concern, ...]:
        concerns, limits = list[Concern](), self._parts.limits
        if recorder.folder is None:  # A branch's changes are judged when they are merged.
            contents = Contents(blobs.read)
            concerns += await self._parts.policy.concerns(
                recorder.session, recorder.mode, changes, contents
            )
        size = sum(entry.size for each in changes for entry in (each.before, each.after) if entry)
        if len(changes) > limits.changed_files or size > limits.changed_bytes:
            concerns.append(Concern("limits", "Changes more than the limits allow one command"))
        if not self._view.is_intact:
            concerns.append(Concern("restart", "The machine stopped, so files may be incomplete"))
        return tuple(concerns)

    async def _held_back(
        self, recorder: Recorder, snapshot: Snapshot, blobs: BlobBatch, error: NotAppliedError
    ) -> Verdict:
        """A conflict waits too, where a command's is put aside: the program still has its work."""
        changes, paths = changes_of(snapshot.steps), tuple(map(valid_text, error.paths))
        conflict = Concern("conflict", "Conflicts with another change; approve with --keep", paths)
        concerns = (conflict, *await self._concerns(recorder, changes, blobs))
        notes = tuple(map(valid_text, error.notes))
        return Verdict("pending", changes, concerns=concerns, notes=notes, raced=snapshot.raced)

    async def _record(
        self,
        recorder: Recorder,
        finished: events.CommandFinished,
        verdict: Verdict,
        snapshot: Snapshot,
        blobs: BlobBatch,
    ) -> Verdict:
        title = replace(self.label, prompts=self._prompts()).title
        started = events.CommandStarted(finished.execution, title)

        def describe(verdict: Verdict) -> list[events.EventData]:
            opening = events.TurnStarted("checkpoint", title, recorder.mode)
            return [opening, started, *outcome_events(started, finished, [], verdict)]

        if verdict.outcome == "applied":
            update = FileUpdate(recorder.turn, "command", verdict.changes, 0)
            try:
                await recorder.apply(update, None, *describe(verdict), blobs=blobs.held)
                return verdict
            except NotAppliedError as error:
                verdict = await self._held_back(recorder, snapshot, blobs, error)
        await recorder.record(*describe(verdict), blobs=blobs.held)
        return verdict


async def recover(parts: Checkpointing, view: LiveView) -> str:
    """Take the checkpoint that a dead process could not. Return what to tell the user, if any."""
    is_saved = False
    try:
        checkpoints = Checkpoints(parts, view, is_recovered=True)
        label = checkpoints.label
        await view.look(everywhere=True)
        note = "Moorage stopped while the program was running, so its work may be half done."
        result = await checkpoints.take(label.mode, notes=(note,))
        is_saved = True
    finally:
        view.close(is_saved=is_saved)
    if result is None or result.outcome == "discarded":
        return ""
    state = "wait for approval" if result.outcome == "pending" else "are applied"
    return (
        f"Recovered the last changes of {label.program}, whose Moorage had stopped. They {state}."
    )
