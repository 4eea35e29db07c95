"""A workspace: a folder, with the sessions, approvals and history that go with it."""

import re
import warnings
from collections.abc import Awaitable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from moorage.core import events
from moorage.core.effects import Change
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.events import ApprovalKind, Concern, ConnectorRequest, Event
from moorage.core.records import SessionInfo, TurnInfo, new_id
from moorage.core.results import Mode
from moorage.core.scope import WHOLE, Scope
from moorage.core.settings import Rule
from moorage.core.text import inert_line, listed, valid_text
from moorage.core.text_merge import Keep
from moorage.runtime.applier import is_atomic
from moorage.runtime.assembly import Runtime
from moorage.runtime.branch import Branch
from moorage.runtime.branches.registry import BranchInfo
from moorage.runtime.control import requests
from moorage.runtime.control.turn_handle import Turn
from moorage.runtime.dependencies import Dependencies
from moorage.runtime.deployment import Deployment, OneMachine
from moorage.runtime.files import Files
from moorage.runtime.history import journal
from moorage.runtime.history.selection import Hunks, Only, Selection
from moorage.runtime.maintenance import Maintenance
from moorage.runtime.policy.rules import checked_rules, rules_for
from moorage.runtime.session import Session, checked_mode
from moorage.runtime.workspace_history import WorkspaceHistory, newest_wanted

if TYPE_CHECKING:
    from moorage.runtime.attempts import Attempt
    from moorage.runtime.egress.connectors.access import Connectors
    from moorage.runtime.presence import Presence

_PATHS_SELECT_NOTHING = (
    "`paths` only shapes the rule that `always` saves, so the whole change is decided. "
    "To approve some paths and deny the rest, pass `only`."
)


class Approval(Struct, frozen=True):
    """A question that a turn is waiting on."""

    id: str
    kind: ApprovalKind
    session: str
    turn: str
    requested_at: str
    command: str
    concerns: tuple[Concern, ...]
    changes: list[Change]
    subject: str = ""
    """What it is about if that is not files, such as a host's name."""
    request: ConnectorRequest | None = None
    """What a connector would send."""


class Workspace(WorkspaceHistory):
    """Get one from `moorage.open`. `mode` and `model`, if given, hold for every session."""

    def __init__(
        self, dependencies: Dependencies, mode: Mode | None = None, model: str | None = None
    ) -> None:
        self._runtime = _runtime_for(dependencies)
        self._router = self._runtime.router
        self._deployment = self._runtime.deployment
        self._store = dependencies.store
        self._mode = mode
        self._model = model
        self.files = Files(self._runtime)
        self.maintenance = Maintenance(self._runtime)

    @property
    def id(self) -> str:
        return self._store.id

    @property
    def folder(self) -> Path:
        return Path(self._store.roots[0].place)

    @property
    def is_detached(self) -> bool:
        """Whether the folder has moved or gone since this was opened."""
        return not (self._deployment.holds_files or self.folder.is_dir())

    async def has_moved(self) -> bool:
        """Whether it has lost its folder or been given another. If so, open it again."""
        return self.is_detached or await self._runtime.has_moved()

    @property
    def is_idle(self) -> bool:
        """Whether closing it now would stop no turn or job of this process."""
        return self._runtime.is_idle

    @property
    def default_mode(self) -> Mode:
        """The mode of a new session."""
        return self._mode or self._deployment.settings.mode

    @property
    def connectors(self) -> "Connectors":
        return self._runtime.connectors

    async def new_session(
        self,
        *,
        mode: Mode | None = None,
        model: str | None = None,
        title: str = "",
        branch: str | None = None,
    ) -> Session:
        """With `branch`, all its commands run there, and leave the folder as it is."""
        await self._deployment.refresh_settings()
        started = events.SessionStarted(
            checked_mode(mode or self.default_mode),
            model or self._model,
            valid_text(title),
            None if branch is None else self.branch(branch).name,
        )
        kind = requests.StartOnBranch if branch else requests.StartSession
        await self._router.submit(kind(id := new_id("s"), started))
        return Session(self._runtime, id, None, None)

    def branch(self, name: str) -> Branch:
        return Branch(self._runtime, name, lambda: self.default_mode)

    async def branches(self, *, dropped: bool = False) -> list[BranchInfo]:
        """Newest first. With `dropped`, also those that `Branch.recover` could bring back."""
        found = await self._runtime.branches.describe_all()
        return [info for info in found if dropped or not info.dropped]

    async def attempts(
        self,
        task: str,
        count: int,
        *,
        check: str | None = None,
        prefix: str | None = None,
        scope: Scope = WHOLE,
        images: Sequence[bytes] = (),
    ) -> "list[Attempt]":
        """Give `task` to that many agents at once, on the new branches `prefix`-1, -2 and so on.

        The command `check` then runs on each. Nothing is merged.
        """
        from moorage.runtime.attempts import Attempts

        def new_session(branch: str, is_read_only: bool) -> Awaitable[Session]:
            return self.new_session(branch=branch, mode="read-only" if is_read_only else None)

        for info in await self.branches():
            if prefix and re.fullmatch(rf"{re.escape(prefix)}-\d+", info.name):
                raise UsageError(f"The branch {info.name} already exists.", "Choose another name.")
        return await Attempts(new_session, self.diff, images).run(task, count, check, prefix, scope)

    async def session(self, id: str | None = None, *, branch: str | None = None) -> Session:
        """The session with this ID, or the newest in the folder, or the newest on `branch`."""
        if id is None:
            newest = await newest_wanted(
                self._store.sessions, lambda s: s.branch == branch and not s.merges, 1
            )
            if branch is not None and not newest:
                await self._runtime.branches.existing(branch)
            if not newest:
                raise NotFoundError(
                    "This folder has no session yet.", "Start one with run or exec."
                )
            id = newest[0].id
        elif await self._store.session(valid_text(id)) is None:
            raise NotFoundError(
                f"This folder has no session {inert_line(id)}.", "`moorage sessions` lists them."
            )
        return Session(self._runtime, id, self._mode, self._model)

    async def sessions(self, limit: int | None = None) -> list[SessionInfo]:
        """Newest first."""
        return await self._store.sessions(limit)

    def presences(self) -> "list[Presence]":
        """The wrapped programs that run, and the ports that are published, on this machine."""
        from moorage.runtime.presence import present_in

        return [each for each in present_in(self._store.scratch) if each.program or each.port]

    async def changes_of(self, id: str) -> list[Change]:
        """Those of a turn, of a pending approval, or of a command whose changes were kept."""
        if await self._store.turn(valid_text(id)):
            return await self.changes(id)
        for find in (self.approval, self.kept):
            with suppress(NotFoundError):
                return (await find(id)).changes
        raise journal.unknown_turn(id)

    async def approvals(self, session: str | None = None) -> list[Approval]:
        """Those that are pending, oldest first."""
        pending = await self._store.pending_approvals()
        return [
            await self._approval(event) for event in pending if session in (None, event.session)
        ]

    async def approval(self, id: str | None = None, session: str | None = None) -> Approval:
        """The pending approval with this ID, or the newest.

        Wrapped agents ask for hosts unprompted, so such a request needs its ID unless it is alone.
        """
        pending = [e for e in await self._store.pending_approvals() if session in (None, e.session)]
        hosts = []
        for event in reversed(pending):
            asked = event.data
            assert isinstance(asked, events.ApprovalRequested) and event.turn is not None
            is_unprompted = id is None and asked.kind == "host" and len(pending) > 1
            if is_unprompted and (await self.turn(event.turn)).kind == "checkpoint":
                hosts.append(f"{asked.id} ({asked.subject})")
            elif id in (None, asked.id):
                return await self._approval(event)
        if hosts:
            raise NotFoundError(
                f"Only a wrapped program's requests for hosts are waiting: {listed(hosts)}.",
                "Give the ID of the one that you mean.",
            )
        if id is None:
            raise NotFoundError("Nothing is waiting for approval.")
        raise NotFoundError(
            f"No approval {inert_line(id)} is pending.", "It may have been decided."
        )

    async def approve(
        self,
        id: str | None = None,
        *,
        always: bool = False,
        only: Only = None,
        hunks: Hunks = None,
        keep: Keep | None = None,
    ) -> TurnInfo:
        """Apply what is pending, merged with any edits since, and wait for its turn to stop.

        `only` selects paths, and `hunks` a file's hunks, numbered from 1. The rest is denied. A
        conflict applies nothing, unless `keep` settles it.
        """
        turn = await self.decide(
            id, approved=True, always=always, only=only, hunks=hunks, keep=keep
        )
        return await turn.wait()

    async def deny(self, id: str | None = None, reason: str = "") -> TurnInfo:
        return await (await self.decide(id, approved=False, reason=reason)).wait()

    async def decide(
        self,
        id: str | None,
        *,
        approved: bool,
        reason: str = "",
        always: bool = False,
        paths: Sequence[str] = (),
        only: Only = None,
        hunks: Hunks = None,
        keep: Keep | None = None,
    ) -> Turn:
        """`approve` or `deny`, without waiting for the rest of the turn.

        With `always`, the rules that `rules_for` gives for `paths` go into the user's settings.
        """
        if paths and not always:
            warnings.warn(_PATHS_SELECT_NOTHING, stacklevel=2)
        approval, rules = await self.approval(id), []
        decision = events.ApprovalDecided(approval.id, approved, valid_text(reason))
        turn, selection = await self.turn(approval.turn), self._selection(only, hunks, keep)
        if selection != Selection():
            if always or not approved or approval.kind != "files":
                raise UsageError(
                    "Paths, hunks and a side to keep go only with approving files, this once.",
                    "Nothing was decided.",
                )
            return await self._router.start(requests.ApproveSelected(turn, decision, selection))
        if approved and always:
            if approval.kind == "connector":
                raise UsageError("Each write of a connector is approved by itself.")
            rules = checked_rules(self.rules_for(approval, paths))
        return await self._router.start(requests.Decide(turn, decision, rules))

    def rules_for(self, approval: Approval, paths: Sequence[str] = ()) -> list[Rule]:
        """What "always allow" would allow. `paths` are patterns to use in place of its own."""
        if approval.kind == "host":
            return [Rule(hosts=(approval.subject,))]
        return rules_for(str(self.folder), approval.concerns, approval.changes, paths)

    def rules(self) -> list[Rule]:
        """What is allowed here without asking."""
        self._deployment.refresh_rules()
        return list(self._deployment.rules)

    def remove_rule(self, rule: Rule) -> None:
        """Take one of `rules` out of the user's settings, or out of a cluster's workspace."""
        if rule not in self.rules():
            raise NotFoundError("No such rule holds here.", "It may have been removed.")
        self._deployment.remove_rule(rule)
        if rule in self.rules():
            raise UsageError("That rule was given by the program that opened the workspace.")

    def forget_rules(self) -> None:
        """Drop what "always allow" has saved in a cluster's workspace."""
        self._deployment.forget_rules()

    def attended(self, session: str | None = None) -> AbstractContextManager[None]:
        """Within this block, a command that needs a new host or a write waits for `decide`.

        Enter it only while you watch for `approval.requested`. Outside it, such a command is
        refused at once, and its turn waits.
        """
        return self._deployment.approvals.attended(session)

    async def recover(self) -> None:
        """Finish what a dead process left. `moorage.open` does this, as does every write."""
        await self._runtime.recover()
        store = self._store
        if views := self._runtime.dependencies.abandoned_views(store.scratch, store.roots):
            await self._runtime.wrapping.recover(views)

    async def close(self) -> None:
        await self._runtime.close()

    async def _approval(self, event: Event) -> Approval:
        request = event.data
        assert isinstance(request, events.ApprovalRequested) and event.turn is not None
        # The changes are in the report that was committed just before the request.
        [report] = await self._store.read_events(event.session, event.seq - 2, limit=1) or [event]
        return Approval(
            id=request.id,
            kind=request.kind,
            session=event.session,
            turn=event.turn,
            requested_at=event.at,
            command=request.command,
            concerns=request.concerns,
            changes=report.data.changes if isinstance(report.data, events.EffectsReported) else [],
            subject=request.subject,
            request=request.request,
        )


def _runtime_for(dependencies: Dependencies) -> Runtime:
    if dependencies.shared:
        from moorage.runtime.cluster.assembly import ClusterRuntime

        return ClusterRuntime(dependencies)
    kind = OneMachine if is_atomic(dependencies.store) else Deployment
    return Runtime(dependencies, kind(dependencies))
