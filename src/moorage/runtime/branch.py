"""A branch: a private version of the folder, which changes the folder only when it is merged."""

from collections.abc import Callable

from moorage.core.effects import Change
from moorage.core.records import TurnInfo
from moorage.core.results import BashResult, Mode
from moorage.core.text_merge import Keep
from moorage.runtime.assembly import Runtime
from moorage.runtime.control import requests
from moorage.runtime.history.selection import Hunks, Only
from moorage.runtime.session import checked_mode
from moorage.runtime.undoable import Undoable


class Branch(Undoable):
    """Get one from a `Workspace`. The first command of a session on it creates it."""

    def __init__(self, runtime: Runtime, name: str, default_mode: Callable[[], Mode]) -> None:
        self.name = self._branch = runtime.branches.view(name).log.name
        self._store = runtime.store
        self._router = runtime.router
        self._branches = runtime.branches
        self._default_mode = default_mode

    async def changes(self) -> list[Change]:
        """From the merge base of each path to the branch's version: all that is not yet merged."""
        return [*(await (await self._branches.existing(self.name)).files()).changes]

    async def merge(
        self,
        *,
        only: Only = None,
        hunks: Hunks = None,
        keep: Keep | None = None,
        mode: Mode | None = None,
        dry_run: bool = False,
    ) -> BashResult:
        """Apply its changes to the folder as one turn, or raise `ConflictError`.

        The result is like a command's: under `mode` it may be `pending`. What `only` and `hunks`
        leave out stays on the branch. See `Workspace.approve` for those, and for `keep`.
        """
        selection, mode = self._selection(only, hunks, keep), mode or self._default_mode()
        return await self._router.submit(
            requests.Merge(self.name, selection, checked_mode(mode), dry_run)
        )

    async def merges(self) -> list[TurnInfo]:
        """The turns that its merges made, newest first. Each has a session of its own."""
        state = await self._branches.view(self.name).log.state()
        return [turn for id in reversed(state.merges) if (turn := await self._store.turn(id))]

    async def drop(self) -> None:
        """Its name is then free. Until that is used again, `recover` brings the branch back."""
        await self._router.submit(requests.DropBranch(self.name))

    async def recover(self) -> None:
        await self._router.submit(requests.RecoverBranch(self.name))
