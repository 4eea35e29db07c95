"""One command's use of a warm sandbox."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

from moorage.core.blobs import BlobWriter
from moorage.core.effects import SyncReport
from moorage.core.errors import SandboxError
from moorage.core.sandbox import ExecRequest, Exit, OutputSink, SandboxSpec
from moorage.sandbox.cooperative import run_paced
from moorage.sandbox.limits import check_runnable, ending_notes, start_times, within_limits
from moorage.sandbox.native import linux
from moorage.sandbox.native.overlay_supervisor import wire
from moorage.sandbox.output import OutputPipes
from moorage.sandbox.overlay.collect import Collector, Layer
from moorage.sandbox.overlay.instance import Instance
from moorage.sandbox.overlay.plan import scope_mounts
from moorage.sandbox.pool import OnRelease

_PATIENCE_TO_STOP = 1.0


class OverlaySandbox:
    gateway_port = wire.GATEWAY_PORT

    def __init__(self, warm: Instance, spec: SandboxSpec, on_release: OnRelease) -> None:
        self._warm = warm
        self._link = warm.link
        self._spec = spec
        self._on_release = on_release
        self._slot = warm.slot
        self._since_ns: Mapping[str, int] | None = None
        self._replaced: list[list[bytes]] = []
        self._released = False

    async def hydrate(self) -> None:
        """There is nothing to copy: an overlay reads the roots in place."""
        if self._since_ns is not None and not self._warm.closed:
            await self._link.refresh()

    async def exec(self, request: ExecRequest, on_output: OutputSink) -> Exit:
        is_used = self._since_ns is not None or self._released or self._warm.closed
        check_runnable(request, is_used=is_used)
        self._since_ns = start_times(request, self._spec)
        limits, carrier = self._spec.limits, self._warm.carrier
        guards = (request.timeout, (limits.memory_bytes, limits.processes))
        with open(linux.memory_file(b"script"), "wb", buffering=0) as script:
            script.write(carrier.prelude(request, limits) + b"\0" + request.script)
            self._link.send((wire.RUN, *guards, scope_mounts(self._spec)), [script.fileno()])
        pipes, self._warm.pipes = self._warm.pipes, []
        try:
            with OutputPipes(pipes, on_output, on_failure=self._ask_to_stop):
                status, code, excess, strays, self._replaced = await self._ending()
        finally:
            report = self._warm.take_report()
        shell, notes = carrier.read(request, report)
        return Exit(status, code, (*notes, *ending_notes(code, excess, strays, limits)), shell)

    def terminate(self) -> None:
        if not (self._released or self._warm.closed):
            self._link.send((wire.TERMINATE,))

    async def collect(self, blobs: BlobWriter) -> SyncReport:
        if self._since_ns is None:
            return SyncReport()
        collector = Collector(self._spec, blobs, self._link.open)
        slots = f"{self._warm.claim.path}/{wire.SLOTS}"
        layers = {
            root: Layer(
                f"{slots}/{wire.upper_path(self._slot, index)}",
                self._since_ns[root.name],
                self._replaced[index] if self._replaced else (),
            )
            for index, root in enumerate(self._spec.roots)
        }
        try:
            await run_paced(within_limits(collector.collecting(layers), self._spec.limits))
        except OSError as error:
            raise SandboxError(
                f"The command's changes could not be read at {collector.position}: "
                f"{error.strerror}.",
                "Nothing was changed.",
            ) from error
        return collector.report

    async def release(self) -> None:
        if self._released:
            return
        self._released = True
        if self._warm.slot != self._slot and not self._warm.closed:
            self._link.discard(self._slot)
        await self._on_release()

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
