"""Operations that change the files from the history. A conflict is 409, with both of its sides."""

from msgspec import Struct
from msgspec.structs import asdict

from moorage.core.events import EffectsRedone, EffectsUndone
from moorage.core.records import TurnInfo
from moorage.core.results import Revision
from moorage.core.text_merge import Keep
from moorage.gateways.api.diffs import DiffPage, DiffRange, diff_page
from moorage.gateways.api.operations import WORKSPACE, Call, Operations, require
from moorage.runtime.history.kept import KeptChanges
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace

operations = Operations()


class Reach(Struct, forbid_unknown_fields=True):
    """With `session`, only that session's turns count."""

    session: str | None = None


class RedoRequest(Reach, forbid_unknown_fields=True):
    """Without `turn`, the newest, of `session` if that is given. `keep` settles a conflict."""

    turn: str | None = None
    keep: Keep | None = None


class UndoRequest(RedoRequest, forbid_unknown_fields=True):
    """Without `turn`, the newest, of `session` if that is given. `only` selects its paths.

    `keep` settles a conflict. A `dry_run` gives the result and changes nothing.
    """

    only: list[str] | None = None
    dry_run: bool = False


class RestoreRequest(Struct, forbid_unknown_fields=True):
    """With `session`, only that session's turns are reverted."""

    turn: str
    session: str | None = None
    keep: Keep | None = None
    dry_run: bool = False


class ApplyRequest(Struct, forbid_unknown_fields=True):
    """`only`, `hunks` and `keep` are as in a decision."""

    only: list[str] | None = None
    hunks: dict[str, list[int]] | None = None
    keep: Keep | None = None
    dry_run: bool = False


class Undoable(Struct, frozen=True):
    turn: TurnInfo | None


@operations.add("GET", WORKSPACE + "/undo")
async def get_undoable_turn(call: Call, query: Reach) -> Undoable:
    """Tell which turn an undo would take back."""
    return Undoable(await (await call.workspace()).last_changed_turn(query.session))


@operations.add("POST", WORKSPACE + "/undo", needs=("run",))
async def undo(call: Call, body: UndoRequest) -> EffectsUndone:
    """Take back a turn or some of its paths, or answer 409 with the paths in the way."""
    scope = await _reached(call, body.session)
    return await scope.undo(
        body.turn, only=body.only, keep=_checked(call, body.keep), dry_run=body.dry_run
    )


@operations.add("POST", WORKSPACE + "/redo", needs=("run",))
async def redo(call: Call, body: RedoRequest) -> EffectsRedone:
    """Put back what was undone last."""
    return await (await _reached(call, body.session)).redo(
        body.turn, keep=_checked(call, body.keep)
    )


@operations.add("POST", WORKSPACE + "/restore", needs=("run",))
async def restore(call: Call, body: RestoreRequest) -> Revision:
    """Revert every turn after one, as a new turn that can be undone."""
    scope = await _reached(call, body.session)
    return await scope.restore(body.turn, keep=_checked(call, body.keep), dry_run=body.dry_run)


@operations.add("GET", WORKSPACE + "/kept")
async def list_kept_changes(call: Call, query: Reach) -> list[KeptChanges]:
    """List the changes of commands that conflicted, timed out or were denied, newest first."""
    return await (await call.workspace()).kept_changes(query.session)


@operations.add("GET", WORKSPACE + "/kept/{execution}/diff")
async def diff_kept_changes(call: Call, query: DiffRange) -> DiffPage:
    """Show a command's kept changes."""
    workspace = await call.workspace()
    return await diff_page(workspace, (await workspace.kept(call.part("execution"))).changes, query)


@operations.add("POST", WORKSPACE + "/kept/{execution}/apply", needs=("approve",))
async def apply_kept_changes(call: Call, body: ApplyRequest) -> Revision:
    """Apply a command's kept changes, as a new turn that can be undone."""
    return await (await call.workspace()).apply(call.part("execution"), **asdict(body))


async def _reached(call: Call, session: str | None) -> Workspace | Session:
    workspace = await call.workspace()
    return workspace if session is None else await workspace.session(session)


def _checked(call: Call, keep: Keep | None) -> Keep | None:
    if keep in ("incoming", "both"):
        require(call.grant, "approve", remark="That is needed to overwrite other edits.")
    return keep
