"""What lasts from one command to the next."""

import asyncio
import os
import socket
from typing import Any

from moorage.core.sandbox import SandboxSpec
from moorage.sandbox import scratch
from moorage.sandbox.cooperative import run_paced
from moorage.sandbox.gateway_listener import GatewayListener, NameListener
from moorage.sandbox.native.overlay_supervisor import wire
from moorage.sandbox.overlay.plan import add_wrapped, make_plan, prepare
from moorage.sandbox.overlay.supervisor_client import SupervisorClient
from moorage.sandbox.shell_state import LARGEST_REPORT, ShellCarrier
from moorage.sandbox.surroundings import Surroundings


class Instance:
    """One supervisor. `slot` is where the next command's changes will go.

    One that is made `beside` another shares that one's network, home and /tmp.
    """

    carrier: ShellCarrier
    around: Surroundings
    can_pause_calls: bool

    def __init__(self, spec: SandboxSpec, beside: "Instance | None" = None) -> None:
        self.claim = scratch.claim_new(os.path.realpath(spec.scratch))
        try:
            self.link = SupervisorClient(self.claim.lock, beside._namespaces if beside else ())
        except BaseException:
            self.claim.remove()
            raise
        self.slot = 0
        self.pipes: list[int] = []
        self.closed = False
        self._first: Instance = beside or self
        # It must mount just what the first did: anywhere else, a command may have put a link.
        self._spec: SandboxSpec = beside._spec if beside else spec
        self._wrapped = spec.wrapped if beside else None
        self._namespaces: list[int] = []
        self._report: int | None = None
        self._listeners: list[GatewayListener | NameListener] = []

    async def start(self) -> None:
        try:
            first = self._first
            self.around = prepare(self._spec, self.claim.path) if first is self else first.around
            plan = make_plan(self._spec, self.around, self.claim.path, first.claim.path)
            if self._wrapped:
                add_wrapped(plan, self._wrapped)
            self.link.send(plan.as_message())
            fresh = {os.fsdecode(n): os.fsdecode(v) for n, v in plan.environment.items()}
            self.carrier = ShellCarrier(os.fsdecode(plan.roots[0]), fresh, wire.REPORT)
            _, (self._report, *shared) = await self.link.receive()
            if shared:
                *self._namespaces, gateway, resolver = shared
                self._listen(socket.socket(fileno=gateway), socket.socket(fileno=resolver))
            (self.can_pause_calls,) = await self.next_offer()
        except BaseException:
            await self.close()
            raise

    async def next_offer(self) -> list[Any]:
        """Wait until the supervisor can take a command. Return what it says of the last one."""
        (*ending, self.slot), self.pipes = await self.link.receive()
        return ending

    def take_report(self) -> bytes:
        """What the last shell said as it exited. The file is left ready for the next."""
        if self._report is None:
            return b""
        report = os.pread(self._report, min(os.fstat(self._report).st_size, LARGEST_REPORT), 0)
        os.ftruncate(self._report, 0)
        os.fchmod(self._report, 0o600)
        return report

    async def close(self) -> None:
        if self.closed:
            return
        self.link.stop()
        self.closed = True
        # A command that is still waiting must hear of the end before its socket goes.
        while self.link.is_awaited:
            await asyncio.sleep(0)
        self.link.close()
        for listener in self._listeners:
            listener.close()
        for fd in (*self.pipes, *self._namespaces, self._report):
            if fd is not None:
                os.close(fd)
        self.pipes, self._namespaces, self._report = [], [], None
        await run_paced(self.claim.removing())

    def _listen(self, gateway: socket.socket, resolver: socket.socket) -> None:
        self._listeners.append(GatewayListener(gateway, self._spec.on_connection))
        if self._spec.address_for:
            self._listeners.append(NameListener(resolver, self._spec.address_for))
        else:
            resolver.close()
