"""What a sandbox must be able to do to run a wrapped program: one that lasts, has its own input,
and whose changes are collected while it runs."""

from collections.abc import Callable, Mapping
from typing import Protocol

from msgspec import Struct

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Step


class Wiring(Struct, frozen=True):
    """The standard streams that are `on_terminal`, by number, share one new pseudo-terminal, whose
    master side `set_up_terminal` is given before the program starts. The others are pipes, and with
    `joins_outputs` standard error goes where standard output does.
    """

    on_terminal: tuple[int, ...] = ()
    joins_outputs: bool = False
    set_up_terminal: Callable[[int], None] = lambda terminal: None


class Launch(Struct, frozen=True):
    """A variable that is `None` is unset."""

    arguments: tuple[str, ...]
    variables: Mapping[str, str | None] = {}
    wiring: Wiring = Wiring()
    files: Mapping[str, bytes] = {}


class Snapshot(Struct, frozen=True):
    """What the program has changed since the view was last settled.

    Someone else changed the `raced` paths too, and the version that both began from is not known.
    """

    steps: list[Step]
    raced: tuple[str, ...] = ()


class LiveView(Protocol):
    """A wrapped program's view of the roots. It outlasts a crash, until it is closed as saved.

    Apart from `wait`, make one call at a time.
    """

    @property
    def label(self) -> bytes:
        """What `set_label` stored last."""

    @property
    def is_intact(self) -> bool:
        """False if the machine has restarted since it was written, so files may be cut short."""

    @property
    def changed_at(self) -> tuple[float, float] | None:
        """By `time.monotonic`, the first and the last change that has not been collected."""

    @property
    def is_wanted(self) -> bool:
        """Whether another process has asked for those changes to be collected now."""

    @property
    def is_behind(self) -> bool:
        """Whether the roots may have changes that `follow` would bring in."""

    @property
    def is_deaf(self) -> bool:
        """Whether it is told of no changes, and so finds them only by looking `everywhere`."""

    def set_label(self, label: bytes) -> None:
        """Store what its owner must know in order to recover it."""

    async def wait(self, seconds: float) -> None:
        """Until there may be something to `look` at, or that time has passed."""

    async def look(self, *, everywhere: bool = False) -> None:
        """Bring `changed_at` and `is_behind` up to date."""

    async def collect(self, blobs: BlobWriter) -> Snapshot: ...

    def settle(self) -> None:
        """The last snapshot was applied or refused. Its paths follow the roots from now on."""

    async def follow(self, *, everywhere: bool = False) -> None:
        """Show others' changes to the roots, except where the program has unsettled changes."""

    def close(self, *, is_saved: bool) -> None: ...


class BusyView(Protocol):
    """A `LiveView` of any process, which has changes that are not collected yet."""

    @property
    def label(self) -> bytes: ...

    async def ask_to_collect(self) -> None:
        """Return once its owner has done so, or has not answered for a few seconds."""


class Process(Protocol):
    """The caller must close `pipes`, which has the other end of each stream that is one."""

    @property
    def view(self) -> LiveView: ...

    @property
    def pipes(self) -> Mapping[int, int]: ...

    @property
    def terminal(self) -> int | None:
        """The master side, which is open until the sandbox is released."""

    def send_signal(self, number: int) -> None:
        """To the program's process group."""

    def kill(self) -> None:
        """End every process at once."""

    async def suspended(self) -> None:
        """Return when the program next stops itself, as on Ctrl-Z."""

    async def wait(self) -> tuple[int, tuple[str, ...]]:
        """Its exit status as a shell gives it, and notes. None of its processes then remain."""


class WrappingSandbox(Protocol):
    """What a `Sandbox` is when its spec has `wrapped`."""

    async def launch(self, launch: Launch, label: bytes) -> Process:
        """In place of `exec`. Raises `NotFoundError` if the sandbox has no such program."""
