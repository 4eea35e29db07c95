"""What a user may tune, with the defaults."""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

from moorage.core.hosts import parse_pattern
from moorage.core.model import Effort
from moorage.core.results import Mode
from moorage.core.scope import WHOLE, Scope

Count = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0, le=7 * 24 * 3600)]


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    timeout: Seconds = 120
    """For a command that asks for no other."""
    max_timeout: Seconds = 1800
    """The most that a model may ask for."""
    output_bytes: Count = 16_000
    """How much of each stream a result shows, half from its start and half from its end."""
    spill_bytes: Count = 16_000_000
    """How much of each stream is kept raw."""
    memory_bytes: Count = 8_000_000_000
    """Held by all of a command's processes together."""
    processes: Count = 1024
    """Of one command, at one time."""
    changed_files: Count = 250_000
    """Paths that one command may touch."""
    changed_bytes: Count = 8_000_000_000
    """The old and new content of those paths together, and the size of any one file."""
    jobs: Count = 8
    """Background jobs at one time."""
    idle: Seconds = 900
    """How long an unused sandbox is kept warm."""
    steps: Count = 100
    """Model decisions in one turn."""
    tokens: Count = 5_000_000
    """Input and output tokens in one turn, cached input aside."""
    lease_wait: Seconds = 600
    """How long to wait for another process that is using the workspace."""
    parallel: Count = 32
    """Commands that one process runs at a time in a workspace. With 1, all commands take turns."""
    cost: Annotated[float, Meta(gt=0)] = math.inf
    """US dollars in one turn."""


Effect = Literal[
    "changes",
    "deletes",
    "empties",
    "overwrites",
    "loses-history",
    "runs-outside",
    "unstages-outside",
]


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    """Allows `effects` on `paths`, and connections to `hosts`, in `folder` or else everywhere."""

    effects: tuple[Effect, ...] = ()
    paths: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    folder: str | None = None

    def __post_init__(self) -> None:
        if bool(self.effects) != bool(self.paths):
            raise ValueError("`effects` and `paths` go together")
        for host in self.hosts:
            parse_pattern(host)


class Network(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = True
    """If not, no host is reached and none is asked about."""
    allow: tuple[str, ...] = ()
    private: tuple[str, ...] = ()
    """Allowed too, and even at a private address."""
    deny: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for host in (*self.allow, *self.private, *self.deny):
            parse_pattern(host)


class Writing(Struct, frozen=True, forbid_unknown_fields=True):
    language: str | None = None
    disable: tuple[str, ...] = ()
    """Rules that report nothing."""
    words: tuple[str, ...] = ()
    """Accepted, as if they were in the dictionary."""
    dictionary: str | None = None
    """A path from the folder of the settings file."""
    exclude: tuple[str, ...] = ()
    """Files that are not checked, as patterns in the form of `.gitignore`."""


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    mode: Mode = "auto"
    model: str | None = None
    sandbox: str | None = None
    retention_days: Annotated[float, Meta(ge=0)] = 30
    """How long the content that undo, diff and fork need is kept."""
    limits: Limits = Limits()
    network: Network = Network()
    scope: Scope = WHOLE
    protect: tuple[str, ...] = ()
    """Patterns of paths whose every change needs approval, in `auto` too."""
    rules: tuple[Rule, ...] = ()
    writing: Writing = Writing()
    build_output: tuple[str, ...] = ()
    """Patterns of paths that can be made again, and so may be deleted or overwritten unasked."""
    reasoning_effort: Effort | None = None
    context_window: Annotated[int, Meta(ge=1000)] | None = None
    """Tokens, in place of what is known about the model."""
    retention_bytes: Count = 5_000_000_000
    """How much content the history keeps. Beyond it the oldest goes, build output first."""
