"""One command's use of a warm sandbox."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from moorage.core.blobs import BlobWriter
from moorage.core.effects import FOLDER, SyncReport
from moorage.core.errors import SandboxError
from moorage.core.sandbox import ExecRequest, Exit, OutputSink, SandboxSpec
from moorage.sandbox.cooperative import run_paced
from moorage.sandbox.explaining import Explainer
from moorage.sandbox.limits import (
    check_runnable,
    ending_notes,
    start_times,
    token_of,
    within_limits,
)
from moorage.sandbox.native import linux
from moorage.sandbox.native.overlay_supervisor import wire
from moorage.sandbox.output import OutputPipes
from moorage.sandbox.overlay.collect import Collector, Layer
from moorage.sandbox.overlay.instance import Instance
from moorage.sandbox.overlay.plan import scope_mounts
from moorage.sandbox.pool import OnRelease

if TYPE_CHECKING:
    from moorage.sandbox.job_files import JobFiles

_PATIENCE_TO_STOP = 1.0


class OverlaySandbox:
    gateway_port = wire.GATEWAY_PORT
    has_own_ports = True

    def __init__(self, warm: Instance, spec: SandboxSpec, on_release: OnRelease) -> None:
        self._warm = warm
        self._link = warm.link
        self._spec = spec
        self._on_release = on_release
        self._slot = warm.slot
        self._since_ns: Mapping[str, int] | None = None
        self._replaced: list[list[bytes]] = []
        self._released = False
        self._explainer = Explainer(warm.around, spec)
        self._job_files: JobFiles | None = None
        self.diverts_connections = warm.can_pause_calls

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
            given = (scope_mounts(self._spec), token_of(request.variables), self._link_job_files())
            self._link.send((wire.RUN, *guards, *given), [script.fileno()])
        pipes, self._warm.pipes = self._warm.pipes, []
        on_output = self._explainer.watching(on_output)
        try:
            with OutputPipes(pipes, on_output, on_failure=self._ask_to_stop):
                status, code, excess, strays, self._replaced = await self._ending()
        finally:
            report = self._warm.take_report()
        shell, notes = carrier.read(request, report)
        notes += ending_notes(code, excess, strays, limits)
        traits = status if self.diverts_connections else f"{status} unassisted"
        return Exit(status, code, (*notes, *self._explainer.hints(request, code, traits)), shell)

    async def connect(self, port: int) -> socket.socket:
        # A server that listens on `localhost` may have taken either of its addresses.
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            if self._released or self._warm.closed:
                break
            with contextlib.suppress(OSError), contextlib.ExitStack() as unless_connected:
                client = unless_connected.enter_context(await self._link.new_socket(family))
                client.setblocking(False)
                await asyncio.get_running_loop().sock_connect(client, (address, port))
                unless_connected.pop_all()
                return client
        raise ConnectionRefusedError

    def terminate(self) -> None:
        if not (self._released or self._warm.closed):
            self._link.send((wire.TERMINATE,))

    async def collect(self, blobs: BlobWriter) -> SyncReport:
        if self._since_ns is None:
            return SyncReport()
        collector = Collector(self._spec, blobs, self._link.open)
        layers = {
            root: Layer(
                self._on_host(wire.upper_path(self._slot, index)),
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
        report = collector.report
        report.notes.extend(self._explainer.about_changes(report.steps))
        return self._job_files.left_out_of(report) if self._job_files else report

    async def release(self) -> None:
        if self._released:
            return
        self._released = True
        if self._warm.slot != self._slot and not self._warm.closed:
            self._link.discard(self._slot)
        await self._on_release()

    def _on_host(self, path: str) -> str:
        return f"{self._warm.claim.path}/{wire.SLOTS}/{path}"

    def _link_job_files(self) -> bool:
        """Make a layer of them. Hard links cost no copy, and show what a job goes on to write."""
        if not self._spec.jobs:
            return False
        from moorage.sandbox.job_files import JobFiles, Source

        def link(path: bytes, theirs: int, ours: int) -> None:
            name = os.path.basename(path)
            os.link(name, name, src_dir_fd=theirs, dst_dir_fd=ours, follow_symlinks=False)

        sources = (
            Source(number, job._on_host(wire.upper_path(job._slot, 0)), job._since_ns[FOLDER])
            for number, job in self._spec.jobs.items()
            if isinstance(job, OverlaySandbox) and job._since_ns
        )
        self._job_files = files = JobFiles(sources, self._spec)
        if files:
            os.makedirs(layer := self._on_host(wire.job_files_path(self._slot)))
            files.put_into(layer, link)
        return bool(files)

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
