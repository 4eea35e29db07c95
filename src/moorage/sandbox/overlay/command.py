"""One command's use of a warm sandbox."""

import asyncio
import contextlib
import os
import time
from collections.abc import Sequence
from typing import Any

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Root, SyncReport
from moorage.core.errors import SandboxError, StateError, UsageError
from moorage.core.sandbox import ExecRequest, Exit, OutputSink
from moorage.core.text import listed
from moorage.sandbox.output import OutputPipes
from moorage.sandbox.overlay.collect import Collector
from moorage.sandbox.overlay.link import Link
from moorage.sandbox.overlay.scratch import Claim
from moorage.sandbox.overlay.supervisor import wire
from moorage.sandbox.pacing import run_paced

_PATIENCE_TO_STOP = 1.0


class Warm:
    """What lasts from one command to the next. `slot` is where the next one's changes will go."""

    def __init__(self, link: Link, claim: Claim) -> None:
        self.link = link
        self.claim = claim
        self.slot = 0
        self.pipes: list[int] = []
        self.in_use = False
        self.closed = False

    async def next_offer(self) -> list[Any]:
        """Wait until the supervisor can take a command. Return what it says of the last one."""
        (*ending, self.slot), self.pipes = await self.link.receive()
        return ending

    async def close(self) -> None:
        self.link.stop()
        self.closed = True
        # A command that is still waiting must hear of the end before its socket goes.
        while self.link.is_awaited:
            await asyncio.sleep(0)
        self.link.close()
        while self.pipes:
            os.close(self.pipes.pop())
        await run_paced(self.claim.removing())


class OverlaySandbox:
    def __init__(self, warm: Warm, roots: Sequence[Root]) -> None:
        self._warm = warm
        self._link = warm.link
        self._roots = roots
        self._slot = warm.slot
        self._began_ns: int | None = None
        self._released = False
        warm.in_use = True

    async def hydrate(self) -> None:
        """There is nothing to copy: an overlay reads the roots in place."""

    async def exec(self, request: ExecRequest, on_output: OutputSink) -> Exit:
        if self._began_ns is not None or self._released or self._warm.closed:
            raise StateError("This sandbox has been used.", "Acquire one for each command.")
        if b"\0" in request.script:
            raise UsageError("The command holds a NUL byte.", "Write it as $'\\0' or with printf.")
        self._began_ns = time.time_ns()
        with open(os.memfd_create("script"), "wb", buffering=0) as script:
            script.write(request.script)
            self._link.send((wire.RUN, request.timeout), [script.fileno()])
        pipes, self._warm.pipes = self._warm.pipes, []
        with OutputPipes(pipes, on_output, on_failure=self._ask_to_stop):
            status, code, strays = await self._ending()
        return Exit(status, code, _stray_notes(strays))

    async def collect(self, blobs: BlobWriter) -> SyncReport:
        if self._began_ns is None:
            return SyncReport()
        collector = Collector(blobs, self._link.open, self._began_ns)
        slots = f"{self._warm.claim.path}/{wire.SLOTS}"
        uppers = {
            root: f"{slots}/{wire.upper_path(self._slot, index)}"
            for index, root in enumerate(self._roots)
        }
        try:
            await run_paced(collector.collecting(uppers))
        except OSError as error:
            raise SandboxError(
                f"The command's changes could not be read at {collector.position}: "
                f"{error.strerror}.",
                "Nothing was changed.",
            ) from error
        return collector.report()

    async def release(self) -> None:
        if self._released:
            return
        self._released = True
        self._warm.in_use = False
        if self._warm.slot != self._slot and not self._warm.closed:
            self._link.discard(self._slot)

    def _ask_to_stop(self) -> None:
        self._link.send((wire.STOP,))

    async def _ending(self) -> list[Any]:
        try:
            return await self._warm.next_offer()
        except asyncio.CancelledError:
            await self._stop()
            raise

    async def _stop(self) -> None:
        """End the command. If that is slow or is cancelled in turn, end the whole sandbox."""
        if self._warm.closed:
            return
        self._ask_to_stop()
        try:
            with contextlib.suppress(TimeoutError, SandboxError):
                async with asyncio.timeout(_PATIENCE_TO_STOP):
                    await self._warm.next_offer()
        finally:
            if self._warm.slot == self._slot and not self._warm.closed:
                self._link.stop()


def _stray_notes(strays: list[bytes]) -> tuple[str, ...]:
    if not strays:
        return ()
    names = listed(sorted({name.decode(errors="replace") for name in strays}))
    return (f"Background processes do not outlive their command, so these were ended: {names}.",)
