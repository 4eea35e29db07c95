"""The runtime's one way to a workspace that many machines share."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from moorage.core.cluster import SharedWorkspace
from moorage.core.errors import UsageError
from moorage.core.records import TurnInfo
from moorage.core.scope import Scope
from moorage.core.settings import Rule
from moorage.runtime.dependencies import Dependencies
from moorage.runtime.deployment import Deployment
from moorage.runtime.policy.live_approvals import ApprovalBroker
from moorage.runtime.policy.rules import SavedRules


class Cluster(Deployment):
    def __init__(
        self, dependencies: Dependencies, shared: SharedWorkspace, approvals: ApprovalBroker | None
    ) -> None:
        super().__init__(dependencies)
        self.leaves_turns_to_workers = shared.role != "alone"
        self.holds_files = shared.holds_files
        self.documents = shared.notes
        self.approvals = approvals or _SharedApprovals(shared)
        self._shared = shared
        # Machines do not share a settings file, so saved rules are kept in the workspace.
        self._saved_rules = SavedRules(self.documents)

    def is_running(self, turn: TurnInfo) -> bool:
        return turn.state == "running"

    async def abandoned(self) -> list[TurnInfo]:
        return [*await self._shared.abandoned_turns()]

    async def prepare_turn(self) -> None:
        if self._shared.role == "alone" and (fault := self._dependencies.settings_fault):
            raise fault
        await asyncio.to_thread(self.refresh_rules)

    async def hydrate(self, scope: Scope) -> None:
        await self._shared.hydrate(scope)

    async def confirm_lease(self) -> None:
        await self._shared.confirm_lease()

    async def pack(self, blobs: Mapping[str, bytes]) -> dict[str, bytes]:
        await self._shared.stow(blobs)  # The request may go to another machine, so keep it small.
        return {}

    async def refresh_settings(self) -> None:
        """Reread the settings on a `serve` node, so that all nodes use the same defaults."""
        if self._shared.role == "front" and (reread := self._dependencies.reread_settings):
            with suppress(UsageError):  # The next turn reports invalid settings.
                self.settings = await reread()

    def refresh_rules(self) -> None:
        self.rules.adopt(self._saved_rules.all())

    def forget_rules(self) -> None:
        self._saved_rules.clear()

    def remove_rule(self, rule: Rule) -> None:
        if not self._saved_rules.remove(rule):
            raise UsageError("That rule is in settings.toml.", "Remove it on every machine.")

    def _save_rules(self, rules: Sequence[Rule]) -> None:
        self._saved_rules.add(rules)


class _SharedApprovals(ApprovalBroker):
    """The person who attends a session may be on another machine than its turn."""

    def __init__(self, shared: SharedWorkspace) -> None:
        super().__init__()
        self._shared = shared

    @contextmanager
    def attended(self, session: str | None) -> Iterator[None]:
        with super().attended(session), self._shared.attended(session):
            yield

    async def is_attended(self, session: str) -> bool:
        if self._shared.role == "worker":
            return await self._shared.is_attended(session)
        return await super().is_attended(session)
