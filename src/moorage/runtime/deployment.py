"""Everything that depends on who else uses the workspace. The rest of the runtime asks here.

`Deployment` suits any store, and `OneMachine` a store whose users all share its scratch directory.
`cluster/deployment.py` has the third.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from moorage.core.documents import DocumentStore, FolderDocuments
from moorage.core.errors import UsageError
from moorage.core.records import TurnInfo
from moorage.core.scope import Scope
from moorage.core.settings import Rule
from moorage.core.turn_locks import Message, TurnLocks
from moorage.runtime.dependencies import Dependencies
from moorage.runtime.policy.live_approvals import ApprovalBroker
from moorage.runtime.policy.rules import RuleBook


class Deployment:
    """A turn keeps the lease while it runs, and that is how others know it to be alive."""

    turns_keep_the_lease = True
    commit_lock_path: str | None = None
    leaves_turns_to_workers = False
    """If so, starting a turn only stores its first events."""
    holds_files = False
    """Whether the files are in the store, and the roots only a cache of them."""

    def __init__(self, dependencies: Dependencies) -> None:
        store = dependencies.store
        self.settings = dependencies.settings
        self.documents: DocumentStore = FolderDocuments(Path(store.scratch))
        self.approvals = ApprovalBroker()
        self.rules = RuleBook(
            self.settings, store.roots[0].place, self._save_rules, dependencies.load_rules
        )
        self._dependencies = dependencies

    def sign_of_life(
        self, turn: str, on_message: Callable[[Message], None]
    ) -> AbstractContextManager[None]:
        return nullcontext()

    def is_running(self, turn: TurnInfo) -> bool:
        """Whether another process runs it, or will. Needs the lease."""
        return False

    def send(self, turn: TurnInfo, message: Message) -> bool:
        """Pass it to the process that runs the turn, if there is one. Needs the lease."""
        return False

    async def abandoned(self) -> list[TurnInfo]:
        """The turns that have lost their process. It is asked once in each hold of the lease."""
        running = await self._dependencies.store.turns(states=["running"])
        return [turn for turn in running if not self.is_running(turn)]

    async def prepare_turn(self) -> None:
        """Called before this process runs a turn."""

    async def hydrate(self, scope: Scope) -> None:
        """Make the roots hold what `scope` shows. Needs the commit lock."""

    async def confirm_lease(self) -> None:
        """Raise `LeaseError` if it has gone to another. On one machine, a live holder keeps it."""

    async def pack(self, blobs: Mapping[str, bytes]) -> dict[str, bytes]:
        """Those of the blobs that a request has to carry itself."""
        return dict(blobs)

    async def refresh_settings(self) -> None:
        """Take in what other machines have changed."""

    def refresh_rules(self) -> None:
        """Take in what other machines have saved or dropped."""

    def forget_rules(self) -> None:
        raise UsageError(
            "On one machine the rules are in settings.toml, in MOORAGE_HOME.", "Edit that file."
        )

    def remove_rule(self, rule: Rule) -> None:
        self._dependencies.remove_rule(rule)
        self.rules.discard(rule)

    def close(self) -> None:
        """Called when no turn runs any more."""

    def _save_rules(self, rules: Sequence[Rule]) -> None:
        self._dependencies.save_rules(rules)


class OneMachine(Deployment):
    """Turns of any number of processes run at once, and take the lease only to write."""

    turns_keep_the_lease = False

    def __init__(self, dependencies: Dependencies) -> None:
        super().__init__(dependencies)
        self._turn_locks = TurnLocks(dependencies.store.scratch)
        self.commit_lock_path = f"{self._turn_locks.directory}/commit"

    def sign_of_life(
        self, turn: str, on_message: Callable[[Message], None]
    ) -> AbstractContextManager[None]:
        return self._turn_locks.holding(turn, on_message)

    def is_running(self, turn: TurnInfo) -> bool:
        return turn.state == "running" and self._turn_locks.is_held(turn.id)

    def send(self, turn: TurnInfo, message: Message) -> bool:
        if is_running := self.is_running(turn):
            self._turn_locks.send(turn.id, message)
        return is_running

    def close(self) -> None:
        self._turn_locks.close()
