"""The host API: a run that stays connected for as long as an editor has its document open."""

import asyncio
import functools
import math
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Literal, Self

from moorage.core.errors import StateError
from moorage.protocols.refine.actions import ActionResult
from moorage.protocols.refine.errors import (
    FaultError,
    ProtocolError,
    RejectedError,
    UnreachableError,
)
from moorage.protocols.refine.host import Host
from moorage.protocols.refine.messages import DocumentAccepted, Identity
from moorage.protocols.refine.presentation import ActionKey, Presentation, Suggestion
from moorage.protocols.refine.run import Run
from moorage.protocols.refine.session import Session
from moorage.protocols.refine.values import Attention, Intent, new_id

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0


class Client:
    """Use it with `async with`. It connects in the background, and again after every loss.

    It stops for good on a fatal fault, an invalid event, an unsafe endpoint, a rejection with no
    recovery, or `patience` seconds without a server. `wait` and every later call then raise why.
    """

    def __init__(
        self,
        host: Host,
        identity: Identity,
        *,
        descriptor: Path | None = None,
        frontend: str | None = None,
        keys: Sequence[ActionKey] = (),
        patience: float = math.inf,
    ) -> None:
        self._run = Run(host)
        self._connect = functools.partial(
            Session.connect, identity, descriptor=descriptor, frontend=frontend, keys=keys
        )
        self._patience = patience
        self._error: Exception | None = StateError("The client is not open.", "Use `async with`.")
        self._task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        self._error = None
        self._task = asyncio.create_task(self._keep_running())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._error = self._error or StateError("The client has closed.")
        self._run.close(self._error)
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def changed(self) -> None:
        """Call this after each change of the document. The server checks it by itself."""
        self._open_run().changed()

    def attend(self, attention: Attention) -> None:
        """Say where the caret and the window are, so that the server starts there."""
        self._open_run().attend(attention)

    async def check(self, intent: Intent | None = None) -> Presentation:
        """Ask for a check, and give its last presentation. It survives a reconnection.

        Raises `StateError` if the document changes or another check is asked for first.
        """
        return await self._open_run().check(intent)

    async def act(
        self, kind: Literal["apply", "dismiss", "report"], suggestion: Suggestion
    ) -> ActionResult:
        """Gives `completed`, or why not. Report only when the user has asked for it."""
        run, action_id = self._open_run(), new_id()
        action = run.act(action_id, kind, suggestion)
        try:
            while action.result is None:
                await action.updates.get()
            return action.result
        finally:
            run.forget(action_id)

    async def explain(self, suggestion: Suggestion) -> AsyncIterator[str]:
        """The whole explanation so far, each time it grows. Raises `FaultError` if it fails."""
        run, action_id = self._open_run(), new_id()
        action = run.act(action_id, "explain", suggestion)
        try:
            while (text := await action.updates.get()) is not None:
                yield text
        finally:
            run.forget(action_id)
        if action.result != "completed":
            raise FaultError(str(action.result), fatal=False)

    async def wait(self) -> None:
        """Wait until the client stops, and raise the reason."""
        if self._task:
            await asyncio.wait([self._task])
        self._open_run()

    def _open_run(self) -> Run:
        if self._error:
            raise self._error
        return self._run

    async def _keep_running(self) -> None:
        try:
            await self._keep_connected()
        except Exception as error:
            self._error = error
            self._run.close(error)

    async def _keep_connected(self) -> None:
        clock = asyncio.get_running_loop().time
        pause, lost_at = _FIRST_PAUSE, clock()
        while True:
            problem: Exception = UnreachableError("The Refine server keeps closing the connection.")
            try:
                if await self._converse(await self._connect(self._run.id)):
                    pause, lost_at = _FIRST_PAUSE, clock()
            except UnreachableError as error:
                problem = error
            except RejectedError as error:
                if error.recovery == "none":
                    raise
                if error.recovery == "newRun":
                    self._run.id = new_id()
                problem = error
            if clock() - lost_at > self._patience:
                raise problem
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _converse(self, session: Session) -> bool:
        """Gives whether the server took the document, which shows that it works."""
        was_accepted = False
        async with session:
            try:
                self._run.attach(session)
                while event := await session.receive():
                    was_accepted |= isinstance(event.event, DocumentAccepted)
                    await self._run.handle(event)
            except ProtocolError as error:
                if error.reason != "truncated-frame":  # Which a server that dies may leave.
                    raise
            finally:
                self._run.detach()
        return was_accepted
