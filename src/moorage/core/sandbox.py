"""The interface between the runtime and whatever confines a command."""

import socket
from collections.abc import Callable, Mapping
from typing import Literal, Protocol, cast

from msgspec import Struct

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Root, SyncReport
from moorage.core.errors import SandboxError
from moorage.core.scope import WHOLE, Scope
from moorage.core.settings import Limits

Stream = Literal["stdout", "stderr"]
OutputSink = Callable[[Stream, bytes], None]

BACKGROUND_JOBS = "background-jobs"
PARALLEL_COMMANDS = "parallel-commands"
BRANCHES = "branches"
ENVIRONMENT = "environment"
WRAPPED_PROGRAMS = "wrapped-programs"

WRAPPED_FILES = "/run/wrap"


class ChangeLimitError(SandboxError):
    """A command changed more than its limits allow, so none of it was collected."""


class Wrapped(Struct, frozen=True):
    """What only one wrapped program sees. Its home lasts, inside the host directory `home`.

    The `files` that it is launched with are in `WRAPPED_FILES`, and those that are named
    `etc/DIRECTORY/…` are in `/etc` too.
    """

    files: tuple[str, ...] = ()
    home: str | None = None


class SandboxSpec(Struct, frozen=True):
    """What a sandbox must show and hide.

    The first root is the folder. `scratch` is a host directory for the provider's own files,
    shared with other processes on the same workspace. Nothing under `hidden` may be visible.

    `programs` are bash scripts to put at the end of PATH, by name. `on_connection` is handed each
    connection that a command makes to the gateway, which is its one way out. A `background`
    sandbox runs beside others and shares their loopback; it needs `BACKGROUND_JOBS`. A `parallel`
    one may be asked for while other commands run; it needs `PARALLEL_COMMANDS`.

    `layers` needs `BRANCHES`. For each root's name it has a host directory to lay over that root,
    in which the character device 0:0 hides a path. Changes are reported against the two together.
    Commands with different layers cannot reach each other's servers.

    A background sandbox that is `wrapped` needs `WRAPPED_PROGRAMS`. See `moorage.core.wrapping`.

    `variables` are set in every new shell, and `shown` are absolute paths of the host to show
    read-only. Both need `ENVIRONMENT`. `jobs` are running background sandboxes, by number, whose
    new files a provider may show too. `address_for` gives the stand-in address of a host's name.
    """

    roots: tuple[Root, ...]
    scratch: str
    hidden: tuple[str, ...] = ()
    scope: Scope = WHOLE
    limits: Limits = Limits()
    programs: Mapping[str, bytes] = {}
    on_connection: Callable[[socket.socket], None] = socket.socket.close
    background: bool = False
    parallel: bool = False
    layers: Mapping[str, str] = {}
    wrapped: Wrapped | None = None
    variables: Mapping[str, str] = {}
    shown: tuple[str, ...] = ()
    jobs: "Mapping[int, Sandbox]" = {}
    address_for: Callable[[str], str] | None = None


class ShellState(Struct, frozen=True):
    """How a shell differs from a new one. A relative `directory` is in the folder.

    A variable that is `None` has been unset.
    """

    directory: str = "."
    variables: Mapping[str, str | None] = {}


class ExecRequest(Struct, frozen=True):
    """A bash script, which may be of any length and hold any byte but NUL.

    `variables` are set for this command alone, and are no part of the state that it leaves.
    `since_ns` is when the command began, for each root by the clock of its files.
    """

    script: bytes
    timeout: float
    shell: ShellState = ShellState()
    variables: Mapping[str, str] = {}
    since_ns: Mapping[str, int] = {}


class Exit(Struct, frozen=True):
    """How a command ended. `code` follows the shell: 128 + N after signal N.

    `notes` tell the model what the sandbox did, such as ending a stray background process.
    `shell` is the state that the command left, if it got as far as telling.
    """

    status: Literal["exited", "timed_out", "killed"]
    code: int
    notes: tuple[str, ...] = ()
    shell: ShellState | None = None


class Sandbox(Protocol):
    """One command's use of a sandbox: `hydrate`, `exec`, `collect`, and always `release`."""

    @property
    def gateway_port(self) -> int:
        """Where on 127.0.0.1 the command finds the gateway."""

    async def hydrate(self) -> None:
        """Give the command a private view of the roots as they are now, within the scope.

        In a background sandbox this may be called again, to bring the view up to date.
        """

    async def exec(self, request: ExecRequest, on_output: OutputSink) -> Exit:
        """Run the command. Once this returns or is cancelled, none of its processes remain."""

    def terminate(self) -> None:
        """Ask the command's processes to end. After a few seconds it counts as a timeout."""

    async def collect(self, blobs: BlobWriter) -> SyncReport:
        """Report how the view differs from the roots. Old and new content goes to `blobs`."""

    async def release(self) -> None:
        """Drop the view. The provider may keep the rest warm for the next command."""


class NetworkedSandbox(Sandbox, Protocol):
    """A sandbox whose network goes beyond the proxy. A provider need not offer this."""

    @property
    def diverts_connections(self) -> bool:
        """Whether a plain TCP connection that leads nowhere inside is handed to the gateway.

        It then starts with `DIAL token address port` and a line feed, with the token of the
        command's `MOORAGE_GATEWAY`. The gateway answers with one byte: 0, or an `errno`.
        """

    @property
    def has_own_ports(self) -> bool:
        """If not, its servers listen on the host's loopback."""

    async def connect(self, port: int) -> socket.socket:
        """Connect to a server on the sandbox's loopback, or raise `OSError`."""


def networked(sandbox: Sandbox) -> NetworkedSandbox | None:
    return cast(NetworkedSandbox, sandbox) if hasattr(sandbox, "diverts_connections") else None


class SandboxProvider(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def capabilities(self) -> frozenset[str]:
        """What this provider enforces or offers, such as `network-isolation`."""

    async def acquire(self, spec: SandboxSpec) -> Sandbox:
        """Return a sandbox that meets `spec`, or raise `SandboxError`. Never an unconfined one."""

    async def destroy(self) -> None:
        """End every process and remove every file that this provider made."""
