"""What a user may tune, with the defaults."""

import math
import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from moorage.core.hosts import parse_pattern, parse_ports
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


class Environment(Struct, frozen=True, forbid_unknown_fields=True):
    """What commands get of the user's machine, besides what they get by themselves."""

    variables: tuple[str, ...] = ()
    """Each is `NAME`, `PREFIX*` or `NAME=VALUE`."""
    paths: tuple[str, ...] = ()
    """Shown read-only. A relative one starts at the folder."""
    publish: tuple[int | str, ...] = ()
    """Each is `PORT` or `HOST_PORT:PORT`, to forward from the host's loopback."""

    def __post_init__(self) -> None:
        for entry in self.variables:
            name = entry.partition("=")[0]
            if not re.fullmatch(r"[A-Za-z_]\w*(\*|=[^\0]*)?", entry, re.ASCII):
                raise ValueError(f"{name[:80]!r} is not a variable's name, such as DATABASE_URL")
            if is_reserved(name):
                raise ValueError(f"{name} cannot be passed in, because the sandbox sets it")
        if any(not path or "\0" in path for path in self.paths):
            raise ValueError("a path to show cannot be empty or hold a NUL character")
        for entry_or_port in self.publish:
            parse_ports(entry_or_port)

    def __or__(self, other: "Environment") -> "Environment":
        return Environment(
            (*self.variables, *other.variables),
            (*self.paths, *other.paths),
            (*self.publish, *other.publish),
        )


def is_reserved(variable: str) -> bool:
    own = variable in ("HOME", "PWD", "BASH_ENV", "MOORAGE_GATEWAY")
    return own or variable.lower() in ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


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
    environment: Environment = Environment()
