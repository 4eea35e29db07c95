"""The interface between the runtime and whatever confines a command."""

from collections.abc import Callable
from typing import Literal, Protocol

from msgspec import Struct

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Root, SyncReport

Stream = Literal["stdout", "stderr"]
OutputSink = Callable[[Stream, bytes], None]


class SandboxSpec(Struct, frozen=True):
    """What a sandbox must show and hide.

    The first root is the folder. `scratch` is a host directory for the provider's own files,
    shared with other processes on the same workspace. Nothing under `hidden` may be visible.
    `readable` names other host directories to show read-only, such as the rest of a work tree.
    """

    roots: tuple[Root, ...]
    scratch: str
    hidden: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()


class ExecRequest(Struct, frozen=True):
    """A bash script, which may be of any length and hold any byte but NUL."""

    script: bytes
    timeout: float


class Exit(Struct, frozen=True):
    """How a command ended. `code` follows the shell: 128 + N after signal N.

    `notes` tell the model what the sandbox did, such as ending a stray background process.
    """

    status: Literal["exited", "timed_out", "killed"]
    code: int
    notes: tuple[str, ...] = ()


class Sandbox(Protocol):
    """One command's use of a sandbox: `hydrate`, `exec`, `collect`, and always `release`."""

    async def hydrate(self) -> None:
        """Give the command a private view of the roots as they are now."""

    async def exec(self, request: ExecRequest, on_output: OutputSink) -> Exit:
        """Run the command. Once this returns or is cancelled, none of its processes remain."""

    async def collect(self, blobs: BlobWriter) -> SyncReport:
        """Report how the view differs from the roots. Old and new content goes to `blobs`."""

    async def release(self) -> None:
        """Drop the view. The provider may keep the rest warm for the next command."""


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
