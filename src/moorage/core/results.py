"""The result of one command."""

from typing import Literal, get_args

from msgspec import Struct

from moorage.core.effects import Change

Mode = Literal["read-only", "ask", "auto", "trust"]
Status = Literal["exited", "timed_out", "cancelled", "killed", "interrupted"]
Outcome = Literal["unchanged", "applied", "pending", "discarded", "conflict"]


def stricter(first: Mode, second: Mode) -> Mode:
    return min(first, second, key=get_args(Mode).index)


class Spill(Struct, frozen=True):
    """A stream whose text is not the whole story: it was cut, or it was not plain text.

    The blob `digest` holds the first `kept` of its `size` raw bytes.
    """

    digest: str
    size: int
    kept: int


class BashResult(Struct, frozen=True):
    """`exit_code` is `None` when the command was cancelled or interrupted.

    While `outcome` is `pending`, `id` is also the ID of the approval. `conflicts` names the paths
    behind the outcome `conflict`. `approvals` has the ID of everything that its turn waits for,
    such as a new host. `sandbox` names the provider that ran it. If its changes are `kept`, they
    were not applied, and `Workspace.apply` with its `id` can still do that.
    """

    id: str
    exit_code: int | None
    stdout: str
    stderr: str
    status: Status
    outcome: Outcome
    changes: list[Change]
    conflicts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    seconds: float = 0.0
    stdout_spill: Spill | None = None
    stderr_spill: Spill | None = None
    approvals: tuple[str, ...] = ()
    sandbox: str | None = None
    kept: bool = False


class Revision(Struct, frozen=True):
    """What a `restore` or an `apply` changed, as the new `turn`. A dry run has no turn.

    `left` names the paths that stayed as they were.
    """

    turn: str | None
    changes: list[Change]
    left: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
