"""Choosing a side of a conflict before an approval is decided."""

from contextlib import suppress

from moorage.core.errors import StateError
from moorage.core.text_merge import Keep
from moorage.runtime.history.selection import Hunks, Only
from moorage.runtime.workspace import Approval, Workspace


async def checked_side(
    workspace: Workspace, approval: Approval, only: Only, hunks: Hunks, keep: Keep | None
) -> Keep | None:
    """Return `keep` if it settles every conflict of the approval. Else raise `ConflictError`.

    Call this first, since deciding takes a wrapped program's work out of its view.
    """
    if any(each.rule == "conflict" for each in approval.concerns):
        with suppress(StateError):  # The side that is kept may leave nothing to apply.
            await workspace.apply(approval.id, only=only, hunks=hunks, keep=keep, dry_run=True)
    return keep
