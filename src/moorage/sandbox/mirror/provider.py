"""The mirror provider, and what it keeps from one command to the next."""

import os
import socket
import sys
from contextlib import ExitStack

from moorage.core.errors import SandboxError
from moorage.core.sandbox import (
    BACKGROUND_JOBS,
    BRANCHES,
    ENVIRONMENT,
    PARALLEL_COMMANDS,
    Sandbox,
    SandboxSpec,
)
from moorage.sandbox import scratch
from moorage.sandbox.cooperative import run_paced
from moorage.sandbox.gateway_listener import GatewayListener
from moorage.sandbox.mirror.command import MirrorSandbox
from moorage.sandbox.mirror.copy import Copy
from moorage.sandbox.mirror.home import SandboxHome
from moorage.sandbox.pool import OnRelease, WarmProvider, WarmSandbox

_EVERYWHERE = {
    "filesystem-isolation",
    "network-isolation",
    "resource-limits",
    "path-scope",
    ENVIRONMENT,
    PARALLEL_COMMANDS,
}


class MirrorProvider(WarmProvider):
    """`landlock` is the highest version of it to use, by which an older kernel can be imitated."""

    name = "mirror"
    capabilities = frozenset(
        _EVERYWHERE | ({BACKGROUND_JOBS, BRANCHES} if sys.platform == "linux" else set())
    )

    def __init__(self, landlock: int = 6) -> None:
        super().__init__()
        self._landlock = landlock

    async def _start(self, spec: SandboxSpec) -> WarmSandbox:
        if sys.platform != "darwin" and os.uname().machine not in ("x86_64", "aarch64"):
            raise SandboxError("The mirror sandbox needs macOS, or Linux on x86_64 or aarch64.")
        return _Mirrors(spec, self._landlock)


class _Mirrors:
    """One copy for each command or job that runs. A command's is kept open for the next."""

    is_sound = True

    def __init__(self, spec: SandboxSpec, landlock: int) -> None:
        self._area = os.path.realpath(spec.scratch)
        self._open: dict[Copy, MirrorSandbox] = {}
        with ExitStack() as stack:
            self._claim = scratch.claim_new(self._area)
            stack.callback(self._claim.remove)
            self.directory = self._claim.path
            self._home = SandboxHome(spec, self.directory, landlock)
            self._copies = [first := Copy(self._area, spec.roots)]
            stack.callback(first.close)
            listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
            self._listener = GatewayListener(listener, spec.on_connection)
            stack.pop_all()

    async def open(self, spec: SandboxSpec, on_release: OnRelease) -> Sandbox:
        # The first that is free, so that commands which take turns all see one path.
        free = [] if spec.background else [c for c in self._copies if c not in self._open]
        copy = free[0] if free else Copy(self._area, spec.roots)
        if not (free or spec.background):
            self._copies.append(copy)

        async def released() -> None:
            del self._open[copy]
            if spec.background:
                copy.close()
            await on_release()

        sandbox = MirrorSandbox(spec, copy, self._home, self._listener.port, released)
        self._open[copy] = sandbox
        return sandbox

    async def close(self) -> None:
        for sandbox in self._open.values():
            sandbox.stop()
        self._listener.close()
        for copy in self._copies:
            copy.close()
        await run_paced(self._claim.removing())
