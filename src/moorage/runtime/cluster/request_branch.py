"""Telling which branch a request writes to, and so which lease it needs."""

from typing import Any

from moorage.runtime.control import requests
from moorage.runtime.control.requests import Control, Request


async def branch_of(request: Request[Any], control: Control) -> str | None:
    """`None` stands for the folder, which is also where a merge is carried out."""
    match request:
        case requests.StartSession() | requests.Merge():
            return None
        case requests.StartOnBranch():
            return request.started.branch
        case requests.DropBranch() | requests.RecoverBranch():
            return request.branch
        case requests.UndoSelected() | requests.RedoSelected() | requests.Restore():
            revisions = control.revisions()
            return await revisions.branch_of(request.session, request.branch, request.turn)
        case requests.Decide() | requests.ApproveSelected() | requests.Resume():
            session: str | None = request.turn.session
        case requests.Apply():
            session = (await control.revisions().to_apply(request.id, request.dry_run)).session
        case _:
            session = request.session  # type: ignore[attr-defined]  # All the others have one.
    return await control.branches.name_for(session) if session else None
