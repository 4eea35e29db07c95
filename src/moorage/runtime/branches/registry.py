"""A workspace's branches: finding them, and telling which one a session or a turn is on."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from moorage.core.errors import NotFoundError, StateError, StoreError, UsageError
from moorage.core.events import BranchEntryKind
from moorage.core.records import TurnInfo
from moorage.core.results import Mode
from moorage.core.store import Commit, WorkspaceStore
from moorage.core.text import inert_line
from moorage.runtime.applier import is_atomic
from moorage.runtime.lease import SharedLease
from moorage.runtime.log.recorder import Recorder

if TYPE_CHECKING:
    from moorage.runtime.branches.state import BranchFiles
    from moorage.runtime.branches.view import BranchView

_PART = r"[A-Za-z0-9_][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*"
_NAME = rf"(?=.{{1,100}}$){_PART}(/{_PART})*(?<!\.lock)"
_REMEMBERED_SESSIONS = 10_000


class BranchInfo(Struct, frozen=True):
    """`changes` counts what a merge would offer to the folder."""

    name: str
    created_at: str
    updated_at: str
    changes: int
    running: bool = False
    dropped: bool = False


def checked_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise UsageError(
            f"{inert_line(name[:120]) or 'An empty name'} is not a valid name for a branch.",
            "Use up to 100 letters, digits, - and _, with single dots or slashes between them.",
        )
    return name


def busy_branch(verb: str, name: str) -> StateError:
    return StateError(
        f"Cannot {verb} the branch {name} while something is running on it.",
        "Wait for that to end, or stop it.",
    )


class Branches:
    def __init__(self, store: WorkspaceStore, lease: SharedLease, *, is_shared: bool) -> None:
        self._store = store
        self._lease = lease
        self._is_shared = is_shared
        self._views: dict[str, BranchView] = {}
        self._of_session: dict[str, str | None] = {}

    def view(self, name: str) -> "BranchView":
        """Whether or not the branch exists yet."""
        if name not in self._views:
            from moorage.runtime.branches.log import BranchLog
            from moorage.runtime.branches.view import BranchView

            if not (is_atomic(self._store) and hasattr(self._store, "write_layer")):
                raise UsageError(
                    f"The {self._store.name} store cannot keep branches.",
                    "Work in the folder itself, or use a built-in store.",
                )
            log = BranchLog(self._store, checked_name(name), is_shared=self._is_shared)
            self._views[name] = BranchView(self._store, log)
        return self._views[name]

    async def existing(self, name: str) -> "BranchView":
        state = await (view := self.view(name)).log.state()
        if state.dropped:
            remedy = f"`moorage branch recover {name}` brings it back."
            raise NotFoundError(f"The branch {name} was dropped.", remedy)
        if state.files is None:
            raise NotFoundError(
                f"There is no branch {name}.",
                "A branch exists once a command has run on it. `moorage branch list` lists them.",
            )
        return view

    async def name_for(self, session: str) -> str | None:
        if session not in self._of_session and (info := await self._store.session(session)):
            if len(self._of_session) > _REMEMBERED_SESSIONS:
                self._of_session.clear()
            self._of_session[session] = info.branch
        return self._of_session.get(session)

    async def store_for(self, session: str | None, branch: str | None = None) -> WorkspaceStore:
        """Where a session's files are. With no session, those of `branch`, or else the folder."""
        if branch is not None:
            return (await self.existing(branch)).as_store()
        name = session and await self.name_for(session)
        return self.view(name).as_store() if name else self._store

    async def recorder(self, session: str, turn: str, mode: Mode) -> Recorder:
        if name := await self.name_for(session):
            view = self.view(name).as_store()
            return Recorder(view, self._lease, session, turn, mode, folder=self._store)
        return Recorder(self._store, self._lease, session, turn, mode)

    async def layers_for(self, session: str) -> Mapping[str, str]:
        """Get its branch ready for a command, which may be the first. Needs the commit lock."""
        if (name := await self.name_for(session)) is None:
            return {}
        if (await (view := self.view(name)).log.locked_state()).files is None:
            async with self._lease.held(within_turn=True):
                await view.log.append(Commit(session, None, []), "create")
        await view.layers.update()
        return view.layers.paths

    async def running_turns(self, name: str) -> list[TurnInfo]:
        return [turn for turn in await self._store.turns(states=["running"]) if turn.branch == name]

    async def describe_all(self) -> list[BranchInfo]:
        """Those that were dropped too, newest first."""
        found = []
        for name in {info.branch for info in await self._store.sessions() if info.branch}:
            with suppress(UsageError):  # An archive may have any name.
                state = await self.view(name).log.state()
                if files := state.files or state.dropped:
                    is_running = bool(await self.running_turns(name))
                    found.append(_described(name, files, is_running, state.files is None))
        return sorted(found, key=lambda info: (info.updated_at, info.name), reverse=True)

    async def digests_in_use(self) -> set[str]:
        """The content that the branches are made of, which must not expire."""
        names = [info.name for info in await self.describe_all() if not info.dropped]
        steps = [step for name in names for step in (await self.view(name).files()).steps.values()]
        entries = [entry for step in steps for entry in (step.before, step.after) if entry]
        attributes = {entry.xattrs.digest for entry in entries if entry.xattrs}
        return attributes | {entry.digest for entry in entries if entry.digest}

    async def drop(self, name: str) -> None:
        """This and the next need the sole right to the files."""
        await self._mark(view := await self.existing(name), "drop")
        with suppress(StoreError):  # This only frees space, and a `serve` node has no files.
            await view.layers.update()

    async def recover(self, name: str) -> None:
        state = await (view := self.view(name)).log.state()
        if state.dropped is None:
            await self.existing(name)
            raise StateError(f"The branch {name} is not dropped.")
        try:
            for step in state.dropped.steps.values():
                if step.after and step.after.digest:
                    await self._store.read_blob(step.after.digest, 0, 0)
        except NotFoundError:
            raise StateError(f"The content of the branch {name} is no longer stored.") from None
        await self._mark(view, "recover")

    async def _mark(self, view: "BranchView", kind: BranchEntryKind) -> None:
        await view.log.append(Commit((await view.log.state()).session, None, []), kind)


def _described(name: str, files: "BranchFiles", is_running: bool, is_dropped: bool) -> BranchInfo:
    count = len(files.changes)
    return BranchInfo(name, files.created_at, files.updated_at, count, is_running, is_dropped)
