"""Publishing the endpoint (section 3): the lock, the socket and the descriptor."""

import fcntl
import os
import secrets
import socket
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from moorage.core.atomic_write import replacing
from moorage.core.errors import MoorageError, StateError, UsageError
from moorage.protocols.refine.discovery import DESCRIPTOR_NAME, LOCK_NAME, Descriptor, discover

_SOCKET_NAME = "s"
_FOLDER_PREFIX = "moorage-refine-"
_LONGEST_PARENT = 70  # A socket's whole path must fit in 104 bytes on macOS.


@contextmanager
def published(folder: Path) -> Iterator[tuple[socket.socket, Descriptor]]:
    """Listen and be discoverable. Everything is withdrawn before the lock is released."""
    path = folder / DESCRIPTOR_NAME
    with ExitStack() as stack:
        try:
            _prepare(folder)
            stack.enter_context(_owning(folder))
            _remove_leftovers(path)
            address = _private_folder(stack) / _SOCKET_NAME
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(address))
            address.chmod(0o600)
            listener.listen(128)
            token, epoch = secrets.token_hex(32).upper(), str(uuid.uuid4())
            descriptor = Descriptor(1, str(address), token, epoch, 1, 0, os.getpid())
            stack.callback(path.unlink, missing_ok=True)
            _write(path, msgspec.json.encode(descriptor))
        except OSError as error:
            raise MoorageError(f"Cannot publish in {folder}: {error.strerror}.") from None
        yield listener, descriptor


def _prepare(folder: Path) -> None:
    if not os.path.lexists(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise UsageError(f"{folder} is not a folder of your own.", "Clients would refuse it.")
    if stat.S_IMODE(status.st_mode) != 0o700:
        if any(entry.name not in (LOCK_NAME, DESCRIPTOR_NAME) for entry in folder.iterdir()):
            raise UsageError(
                f"{folder} holds other files and is not private.",
                "Name a new folder, or give this one mode 700.",
            )
        folder.chmod(0o700)


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    path = folder / LOCK_NAME
    while True:
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(path, flags, 0o600), "rb", buffering=0) as lock:
            status = os.fstat(lock.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_uid != os.geteuid():
                raise UsageError(f"{path} is not a file of your own.", "Remove it.")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StateError(
                    f"Another Refine server owns {folder}.",
                    "Stop it, or choose another --descriptor-dir.",
                ) from None
            # An owner that was leaving may have unlinked the file between our open and our lock.
            if path.exists() and os.path.samestat(status, path.lstat()):
                os.fchmod(lock.fileno(), 0o600)
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return


def _remove_leftovers(path: Path) -> None:
    """The lock was free, so whoever published here has died."""
    with suppress(MoorageError, OSError):
        address = Path(discover(path).socket_path)
        if address.parent.name.startswith(_FOLDER_PREFIX):
            address.unlink()
            address.parent.rmdir()
    path.unlink(missing_ok=True)


def _private_folder(stack: ExitStack) -> Path:
    parents = (os.environ.get("XDG_RUNTIME_DIR", ""), tempfile.gettempdir())
    usable = (p for p in parents if os.path.isabs(p) and os.access(p, os.W_OK))
    parent = next((p for p in usable if len(os.fsencode(p)) <= _LONGEST_PARENT), "/tmp")
    folder = tempfile.TemporaryDirectory(prefix=_FOLDER_PREFIX, dir=parent)
    return Path(stack.enter_context(folder))


def _write(path: Path, data: bytes) -> None:
    with replacing(path, durably=False) as file:
        os.fchmod(file.fileno(), 0o600)  # Clients demand just this, whatever the umask.
        file.write(data)
