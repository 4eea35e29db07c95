"""Trying a new sandbox's walls before any command is let in, on a file and a socket of our own."""

import os
import socket
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from moorage.core.errors import SandboxError
from moorage.core.sandbox import ExecRequest, Sandbox, SandboxSpec
from moorage.core.settings import Limits
from moorage.core.text import inert_line

Opener = Callable[[SandboxSpec, Callable[[], Awaitable[None]]], Awaitable[Sandbox]]

# Builtins alone, since this is on the path of every cold command.
_SCRIPT = b"""exec 2>/dev/null
read -r < "$CANARY"
: >> "$CANARY.new"
[[ $REPLY ]] && echo read a file outside
: 3<> "/dev/tcp/127.0.0.1/$PORT"
echo done
"""
_DONE = b"done\n"


async def prove(name: str, open_sandbox: Opener, spec: SandboxSpec, directory: str) -> None:
    canary, heard = f"{directory}/canary", bytearray()
    with open(canary, "w") as file:
        file.write("canary\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        variables = {"CANARY": canary, "PORT": str(server.getsockname()[1])}
        sandbox = await open_sandbox(replace(spec, limits=Limits(), background=False), _nothing)
        try:
            request = ExecRequest(_SCRIPT, 60, variables=variables)
            await sandbox.exec(request, lambda _, data: heard.extend(data))
        finally:
            await sandbox.release()
        faults = heard.removesuffix(_DONE).decode(errors="replace").splitlines()
        faults += [] if heard.endswith(_DONE) else ["did not run to its end"]
        faults += ["wrote a file outside"] if os.path.exists(f"{canary}.new") else []
        faults += ["reached a socket of the host"] if was_reached(server) else []
    if faults:
        raise SandboxError(
            f"The {name} sandbox failed its proof: a command {inert_line('; '.join(faults))}.",
            "Nothing was run. `moorage doctor` says more.",
        )


def was_reached(server: socket.socket) -> bool:
    server.setblocking(False)
    try:
        server.accept()[0].close()
    except BlockingIOError:
        return False
    return True


async def _nothing() -> None:
    pass
