"""Serving connections of programs that know nothing of proxies. See `NetworkedSandbox`."""

import errno
from collections.abc import Collection
from contextlib import suppress

from moorage.core.errors import MoorageError
from moorage.core.hosts import Host, parse_host
from moorage.runtime.egress.host_policy import UnlistedAddressError
from moorage.runtime.egress.programs import Caller, Dial
from moorage.runtime.egress.proxy import unreachable
from moorage.runtime.egress.relay import relay
from moorage.runtime.egress.streams import Streams

REFUSED = bytes([errno.ECONNREFUSED])

_ANY = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_LISTENING = "0A"


async def serve(
    client: Streams, caller: Caller, name: str, port: str, dial: Dial, published: Collection[int]
) -> None:
    name = _ANY.get(name, name)
    host = parse_host(f"[{name}]:{port}" if ":" in name else f"{name}:{port}")
    try:
        server, _ = await dial(caller, host, "plain")
    except UnlistedAddressError as error:
        # Most such connections are only waiting for one of the sandbox's own servers to start.
        if host.is_loopback and host.port not in published and _has_server(host.port):
            caller.note(_host_only(host.port))
        elif not (host.is_loopback or name.startswith("127.")):
            caller.note(str(error))
    except MoorageError as error:
        caller.has_called_out = True
        caller.note(str(error))
    except (OSError, ValueError) as error:
        if name != "::1":  # The program now tries `localhost` at its other address.
            caller.note(unreachable(host, error))
    else:
        caller.has_called_out = True
        client[1].write(b"\0")
        return await relay(client, server)
    return client[1].write(REFUSED)


def _host_only(port: int) -> str:
    return (
        f"Nothing in the sandbox listens on port {port}, but a server on the user's machine does. "
        f'To reach that one, the user can add "{Host("localhost", port)}" to network.allow in the '
        "settings."
    )


def _has_server(port: int) -> bool:
    """Read from the kernel's table, since even a probe would be a connection nobody allowed."""
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError), open(table) as lines:
            next(lines)
            for fields in map(str.split, lines):
                if fields[3] != _LISTENING:
                    break  # The kernel lists those that listen first.
                if fields[1].endswith(f":{port:04X}"):
                    return True
    return False
