"""The ways in which a turn starts, goes on again, or is cancelled."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from moorage.core import events
from moorage.core.errors import NotFoundError, StateError
from moorage.core.model import Image, ModelAdapter
from moorage.core.records import OPEN_STATES, TurnInfo
from moorage.core.results import Mode
from moorage.core.settings import Rule
from moorage.core.store import Commit, WorkspaceStore
from moorage.runtime.agent.caches import Conversations, Models
from moorage.runtime.branches.registry import Branches
from moorage.runtime.control.scheduler import Action, Opening, Scheduler
from moorage.runtime.control.turn_handle import ActiveTurn, TurnSegment
from moorage.runtime.deployment import Deployment
from moorage.runtime.history.selection import Selection
from moorage.runtime.lease import Waiter
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.log.recovery import halt
from moorage.runtime.log.stored_images import store_images
from moorage.runtime.log.turn_state import read_progress
from moorage.runtime.policy.build_output import FindOutput
from moorage.runtime.policy.imported_sessions import trusted_turn
from moorage.runtime.transaction.execution import Command
from moorage.runtime.transaction.jobs import Jobs
from moorage.runtime.transaction.manager import Transactions
from moorage.runtime.transaction.outcome import resting_events

OnApproved = Callable[[Recorder, events.ApprovalRequested], Awaitable[None]]

_ON_A_BRANCH = (
    "You work on a private branch of the folder. Your changes are applied to it without approval, "
    "and the user reviews them all before merging.\n"
)


@dataclass
class Lifecycle:
    """`on_approved` has, for each kind but files, what to do when a request is approved after its
    command has ended. It runs once the decision is stored, so never twice."""

    store: WorkspaceStore
    deployment: Deployment
    branches: Branches
    waiter: Waiter
    scheduler: Scheduler
    transactions: Transactions
    jobs: Jobs
    models: Models
    find_output: FindOutput
    on_approved: Mapping[events.ApprovalKind, OnApproved]
    briefing: Callable[[str], str]
    home: Path | None = None
    skill_folders: Sequence[Path] = ()
    _conversations: Conversations = field(init=False)

    def __post_init__(self) -> None:
        self._conversations = Conversations(self.store)

    async def append(self, session: str, *payloads: events.EventData) -> None:
        """Store events that belong to no turn."""
        await self.scheduler.write(partial(self.store.commit, Commit(session, None, payloads)))

    async def start_exec(self, session: str, id: str, mode: Mode, command: Command) -> TurnSegment:
        turn, intent = await self._activate(session, id, mode), command.intent()
        started = events.TurnStarted("exec", intent.command, mode, timeout=command.timeout)
        intents = [] if self.deployment.leaves_turns_to_workers else [intent]
        opening = Opening(partial(turn.recorder.record, started, *intents))
        work = partial(self.transactions.run, turn.recorder, command, turn.token)
        return await self._set_going(turn, opening, work)

    async def start_agent(
        self,
        session: str,
        id: str,
        mode: Mode,
        model_name: str | None,
        task: str,
        images: Sequence[Image] = (),
    ) -> TurnSegment:
        model, turn = self.models.get(model_name), await self._activate(session, id, mode)

        async def record() -> None:
            if earlier := await open_agent_turn(self.store, session):
                await self._make_room(earlier)
            stored = store_images(images, blobs := self.store.blob_batch())
            started = events.TurnStarted("agent", task, mode, model.name, images=stored)
            await turn.recorder.record(started, blobs=blobs.held)

        return await self._set_going(turn, Opening(record), partial(self.advance, turn, model))

    async def decide(
        self,
        info: TurnInfo,
        decision: events.ApprovalDecided,
        rules: Sequence[Rule],
        selection: Selection,
    ) -> TurnSegment:
        from moorage.runtime.history.approving import decide_files

        if rules:
            self.deployment.refresh_rules()
            self.deployment.rules.add(rules)
        if segment := await self._answer_live(info, decision):
            return segment
        turn = await self.reactivate(info)
        recorder = turn.recorder
        # A model that cannot be opened is reported now, while the approval is still pending.
        model = self.models.get(info.model) if info.kind == "agent" else None
        request = await self._undecided(recorder, info, decision.id)

        async def record() -> None:
            await self._undecided(recorder, info, decision.id)
            if request.kind == "files":
                await decide_files(recorder, self.find_output, info, decision, selection)
            else:
                await recorder.record(decision, events.TurnResumed())

        async def follow_up() -> None:
            if request.kind == "files":
                return
            if decision.approved:
                await self.on_approved[request.kind](recorder, request)
            execution = recorder.progress.execution
            assert execution is not None
            if resting := resting_events(execution.started, [*execution.undecided]):
                await recorder.record(*resting)

        opening = Opening(record, follow_up, decision.approved and request.kind == "files")
        return await self._set_going(turn, opening, partial(self.advance, turn, model))

    async def resume(self, info: TurnInfo) -> TurnSegment:
        turn, model = await self.reactivate(info), self.models.get(info.model)

        async def record() -> None:
            turn.recorder.progress = await read_progress(self.store, info)
            if turn.recorder.progress.approval:
                raise StateError(f"Turn {info.id} is waiting for approval.", "Approve or deny it.")
            await turn.recorder.record(events.TurnResumed())

        return await self._set_going(turn, Opening(record), partial(self.advance, turn, model))

    async def cancel(self, session: str, id: str) -> None:
        """Cancel a turn in any state. One that has already ended is left as it is."""

        async def halt_unless_running() -> bool:
            async with self.scheduler.session_lock(session):
                info = await self.store.turn(id)
                if id in self.scheduler.active or (info and self.deployment.send(info, None)):
                    return False
                await halt(self.store, id, events.TurnCancelled())
                return True

        async def has_ended() -> bool:
            # The turn may start to wait for approval before it notices, so check it again.
            if turn := self.scheduler.active.get(id):
                turn.token.cancel("cancelled")
                await turn.done.wait()
            return await self.scheduler.write(halt_unless_running)

        await self.waiter.until(has_ended)

    async def queue_message(
        self, session: str, text: str, images: Sequence[Image] = ()
    ) -> str | None:
        """Add a message to the session's running or waiting turn, and return that turn's ID."""

        async def queue() -> str | None:
            async with self.scheduler.session_lock(session):
                info = await open_agent_turn(self.store, session)
                if info is None or info.state == "interrupted":
                    return None
                queued = events.MessageQueued(
                    text, store_images(images, blobs := self.store.blob_batch())
                )
                await self.store.commit(Commit(session, info.id, [queued], blobs.held))
                return info.id

        return await self.scheduler.write(queue)

    async def reactivate(self, info: TurnInfo) -> ActiveTurn:
        info = await trusted_turn(self.store, info, self.deployment.settings.mode)
        return await self._activate(info.session, info.id, info.mode)

    async def advance(self, turn: ActiveTurn, model: ModelAdapter | None) -> None:
        if model is None:
            return
        from moorage.runtime.agent.loop import Agent  # An `exec` starts sooner without it.

        session = turn.recorder.session
        await Agent(
            recorder=turn.recorder,
            conversation=await self._conversations.get(session),
            model=model,
            transactions=self.transactions,
            jobs=self.jobs,
            settings=self.deployment.settings,
            token=turn.token,
            session_lock=self.scheduler.session_lock(session),
            briefing=(_ON_A_BRANCH if turn.recorder.folder else "") + self.briefing(session),
            home=self.home,
            skill_folders=self.skill_folders,
        ).advance()

    async def _activate(self, session: str, id: str, mode: Mode) -> ActiveTurn:
        return ActiveTurn(await self.branches.recorder(session, id, mode))

    async def _set_going(self, turn: ActiveTurn, opening: Opening, work: Action) -> TurnSegment:
        if self.deployment.leaves_turns_to_workers:
            await self.scheduler.accept(turn.recorder.session, opening)
            return replace(turn.segment, run=None)
        await self.scheduler.launch(turn, opening, work)
        return turn.segment

    async def _make_room(self, earlier: TurnInfo) -> None:
        if earlier.state == "waiting":
            raise StateError(
                "This session's last turn is waiting for approval.",
                "Approve or deny it first, or start a new session.",
            )
        if self.scheduler.is_running(earlier):
            raise StateError(
                "A turn is already running in this session.", "Wait for it, or cancel it."
            )
        await halt(self.store, earlier.id, events.TurnCancelled())

    async def _undecided(
        self, recorder: Recorder, info: TurnInfo, approval: str
    ) -> events.ApprovalRequested:
        recorder.progress = await read_progress(self.store, info)
        execution = recorder.progress.execution
        if execution is None or approval not in execution.undecided:
            raise _already_decided(approval)
        return execution.undecided[approval]

    async def _answer_live(
        self, info: TurnInfo, decision: events.ApprovalDecided
    ) -> TurnSegment | None:
        """Give the decision to a command that waits for it, or else wait for the turn to stop."""
        if (turn := self.scheduler.active.get(info.id)) is None:
            return await self._answer_elsewhere(info, decision)
        approvals, execution = self.deployment.approvals, turn.recorder.progress.execution
        if decision.id in approvals.arriving or (execution and decision.id in execution.undecided):
            if await approvals.answer(decision):
                return turn.segment
            await turn.done.wait()
        return None

    async def _answer_elsewhere(
        self, info: TurnInfo, decision: events.ApprovalDecided
    ) -> TurnSegment | None:
        stored: list[events.Event] = []

        async def is_settled() -> bool:
            found = await self.store.read_events(
                info.session, info.first_seq, turn=info.id, types=[decision.type]
            )
            stored.extend(each for each in found if getattr(each.data, "id", None) == decision.id)
            now = await self.store.turn(info.id)
            return bool(stored) or not (now and self.deployment.send(now, decision))

        if info.state == "running":
            await self.waiter.until(partial(self.scheduler.write, is_settled))
        if stored and stored[0].data != decision:
            raise _already_decided(decision.id)
        return TurnSegment(info.session, info.id, stored[0].seq) if stored else None


async def open_agent_turn(store: WorkspaceStore, session: str) -> TurnInfo | None:
    turns = await store.turns(session, states=OPEN_STATES)
    return next((turn for turn in turns if turn.kind == "agent"), None)


def _already_decided(approval: str) -> NotFoundError:
    return NotFoundError(f"The approval {approval} has already been decided.")
