"""The mirror provider, and what it keeps from one command to the next."""

import os
import socket
import sys
from contextlib import ExitStack

from moorage.core.errors import SandboxError
from moorage.core.sandbox import BACKGROUND_JOBS, Sandbox, SandboxSpec
from moorage.sandbox import scratch
from moorage.sandbox.cooperative import run_paced
from moorage.sandbox.gateway_listener import GatewayListener
from moorage.sandbox.mirror.command import MirrorSandbox
from moorage.sandbox.mirror.copy import Copy
from moorage.sandbox.mirror.home import SandboxHome
from moorage.sandbox.pool import OnRelease, WarmProvider, WarmSandbox

_EVERYWHERE = {"filesystem-isolation", "network-isolation", "resource-limits", "path-scope"}


class MirrorProvider(WarmProvider):
    """`landlock` is the highest version of it to use, by which an older kernel can be imitated."""

    name = "mirror"
    capabilities = frozenset(
        _EVERYWHERE | ({BACKGROUND_JOBS} if sys.platform == "linux" else set())
    )

    def __init__(self, landlock: int = 6) -> None:
        super().__init__()
        self._landlock = landlock

    async def _start(self, spec: SandboxSpec) -> WarmSandbox:
        if sys.platform != "darwin" and os.uname().machine not in ("x86_64", "aarch64"):
            raise SandboxError("The mirror sandbox needs macOS, or Linux on x86_64 or aarch64.")
        return _Mirrors(spec, self._landlock)


class _Mirrors:
    """One copy for commands, and one more for each background job."""

    is_sound = True

    def __init__(self, spec: SandboxSpec, landlock: int) -> None:
        self._area = os.path.realpath(spec.scratch)
        self._open: set[MirrorSandbox] = set()
        with ExitStack() as stack:
            self._claim = scratch.claim_new(self._area)
            stack.callback(self._claim.remove)
            self.directory = self._claim.path
            self._home = SandboxHome(spec, self.directory, landlock)
            self._copy = Copy(self._area, spec.roots)
            stack.callback(self._copy.close)
            listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
            self._listener = GatewayListener(listener, spec.on_connection)
            stack.pop_all()

    async def open(self, spec: SandboxSpec, on_release: OnRelease) -> Sandbox:
        copy = Copy(self._area, spec.roots) if spec.background else self._copy

        async def released() -> None:
            self._open.discard(sandbox)
            if spec.background:
                copy.close()
            await on_release()

        sandbox = MirrorSandbox(spec, copy, self._home, self._listener.port, released)
        self._open.add(sandbox)
        return sandbox

    async def close(self) -> None:
        for sandbox in self._open:
            sandbox.stop()
        self._listener.close()
        self._copy.close()
        await run_paced(self._claim.removing())
