"""What the runtime needs, beyond a store, of a workspace that many machines share."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Literal, Protocol

from moorage.core.documents import DocumentStore
from moorage.core.records import TurnInfo
from moorage.core.scope import Scope

Role = Literal["alone", "front", "worker"]
"""`alone` runs the turns that it starts. A `front` only accepts them, and a `worker` runs them."""


class Mailbox(Protocol):
    """Lets other machines ask the worker that has the lease to write for them."""

    async def ask(self, request: bytes) -> bytes | None:
        """The worker's reply, or `None` if no worker took the request, nor ever will.

        Raises `OutageError` if one took it and then lost the lease.
        """

    def listening(self) -> AbstractContextManager[asyncio.Event]:
        """The event is set when there may be something to `take`."""

    async def take(self) -> list[tuple[int, bytes]]:
        """Those sent during this hold of the lease, each once, with its number."""

    async def reply(self, number: int, reply: bytes) -> None: ...


class SharedWorkspace(Protocol):
    """The folder and each branch have a lease of their own, and a handle is for one of them."""

    @property
    def role(self) -> Role: ...

    @property
    def branch(self) -> str | None:
        """It writes only to the sessions on this branch. `None` stands for the folder."""

    @property
    def notes(self) -> DocumentStore:
        """Its grants, which every machine sees."""

    @property
    def mailbox(self) -> Mailbox: ...

    @property
    def holds_files(self) -> bool:
        """Whether the files are in the store. Its roots are then a cache, and `export`, `verify`
        and `collect_garbage` need neither the lease nor a pause between commands."""

    async def hydrate(self, scope: Scope) -> None:
        """Bring the roots level with the store, as far as `scope` shows them. Needs the lease."""

    async def check_servers(self) -> None:
        """Raise `StoreError` unless all that the store rests on answers."""

    async def stow(self, blobs: Mapping[str, bytes]) -> None:
        """Store blobs for a commit that another machine will make. Needs no lease."""

    async def confirm_lease(self) -> None:
        """Raise `LeaseError` unless this epoch is still the newest."""

    async def wait_for_loss(self) -> None:
        """Return once this hold of the lease is known to be over."""

    async def is_with_a_worker(self) -> bool:
        """Whether one has the lease now."""

    async def due_turns(self) -> Sequence[TurnInfo]:
        """Those that a worker should go on with, oldest first.

        Only a front or a worker makes a turn due, so no import or fork brings one.
        """

    async def abandoned_turns(self) -> Sequence[TurnInfo]:
        """Those that are on record as running, and that no worker will go on with."""

    async def branches_to_recover(self) -> Sequence[str]:
        """Those that have such turns."""

    def attended(self, session: str | None) -> AbstractContextManager[None]:
        """Tell every machine that someone is there to answer for the session, or for them all."""

    async def is_attended(self, session: str) -> bool: ...
