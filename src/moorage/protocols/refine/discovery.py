"""Finding the server (section 3), and making sure that it is this user's."""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from moorage.protocols.refine import portable
from moorage.protocols.refine.errors import ProtocolError, UnreachableError, UnsafeEndpointError
from moorage.protocols.refine.messages import Token, convert
from moorage.protocols.refine.values import Identifier, Value

DESCRIPTOR_NAME = "endpoint.json"
LOCK_NAME = "owner.lock"

_MAX_DESCRIPTOR_BYTES = 65_536
_START_ONE = "Start one with `moorage refine serve`."


class Descriptor(Value, frozen=True):
    version: Literal[1]
    socket_path: Annotated[str, Meta(pattern=r"\A/[^\x00]*\Z")]
    launch_token: Token
    server_epoch: Identifier
    protocol_major: Literal[1]
    protocol_minor: Literal[0]
    pid: Annotated[int, Meta(ge=1, le=2**31 - 1)]

    def __repr__(self) -> str:
        return f"Descriptor(server_epoch={self.server_epoch!r}, pid={self.pid})"


def default_descriptor() -> Path:
    """The makers' clients look here on every system."""
    folder = Path.home() / "Library/Application Support/com.runjuu.refine/Integrations"
    return folder / DESCRIPTOR_NAME


def discover(path: Path | None = None) -> Descriptor:
    """Read a descriptor, after checking its folder, the lock, itself, and then the socket."""
    path = path or default_descriptor()
    _check(path.parent, str(path.parent), stat.S_ISDIR, "folder", 0o700)
    for file in (path.with_name(LOCK_NAME), path):
        _check(file, str(file), stat.S_ISREG, "regular file", 0o600)
    descriptor = _read(path)
    address = Path(descriptor.socket_path)
    _check(address.parent, "The socket's folder", stat.S_ISDIR, "folder", 0o700)
    _check(address, "The socket", stat.S_ISSOCK, "socket", 0o600)
    return descriptor


def _read(path: Path) -> Descriptor:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            data = file.read(_MAX_DESCRIPTOR_BYTES + 1)
    except FileNotFoundError:
        raise UnreachableError("The Refine server has just stopped.", _START_ONE) from None
    except OSError as error:
        raise UnsafeEndpointError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > _MAX_DESCRIPTOR_BYTES:
        raise UnsafeEndpointError(f"{path} is too large to be a descriptor.")
    try:
        descriptor: Descriptor = convert(portable.load(data), Descriptor)
    except ProtocolError as error:
        raise UnsafeEndpointError(f"{path} is no Protocol 1.0 descriptor.", error.cause) from None
    return descriptor


def _check(path: Path, name: str, is_kind: Callable[[int], bool], kind: str, mode: int) -> None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        raise UnreachableError("No Refine server is running.", _START_ONE) from None
    except OSError as error:
        raise UnsafeEndpointError(f"{name} cannot be examined: {error.strerror}.") from None
    if not is_kind(status.st_mode):
        raise UnsafeEndpointError(f"{name} is not a {kind}.", "Remove it and restart the server.")
    if status.st_uid != os.geteuid():
        raise UnsafeEndpointError(f"{name} belongs to another user.")
    if (found := stat.S_IMODE(status.st_mode)) != mode:
        raise UnsafeEndpointError(f"{name} has mode {found:o}.", f"It must have mode {mode:o}.")
