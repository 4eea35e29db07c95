"""Reviewing any set of changes a page at a time, and accepting some of what was seen."""

import os
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct, field

from moorage.core.effects import Change, ChangeKind
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.text import inert_line
from moorage.core.text_merge import Keep
from moorage.gateways.api.listings import ListedFile, Listing
from moorage.gateways.api.operations import WORKSPACE, Call, Operations, require
from moorage.gateways.api.paging import Offset
from moorage.gateways.api.problems import Problem
from moorage.gateways.api.review_subjects import Subject, changes_in, session_to_tell
from moorage.runtime.conflicting_approvals import checked_side
from moorage.runtime.diffs import as_text, compared, unified_lines
from moorage.runtime.history.journal import exact_label
from moorage.runtime.history.selection import Hunks, Only
from moorage.runtime.workspace import Workspace

_REVIEW = WORKSPACE + "/review"
_NAMED_FOLDS = 5

operations = Operations()


class FileFilter(Subject, forbid_unknown_fields=True, kw_only=True):
    """`match` is part of a path, new or old. With `folded`, what is folded is listed too."""

    offset: Offset = 0
    limit: Annotated[int, Meta(ge=0, le=100_000)] = 200
    match: str = ""
    flagged: bool = False
    folded: bool = False


class Review(Struct, frozen=True):
    """`version` changes when the changes do. `total` files pass the filter.

    `folded` counts build output and git's files, and `folds` names the first of their folders.
    `session` is the one whose agent made the changes, unless that is a wrapped program.
    """

    version: str
    counts: dict[ChangeKind, int]
    total: int
    files: list[ListedFile]
    flagged: int
    folded: int
    folds: list[str]
    notes: list[str]
    session: str | None


class FileRange(Subject, forbid_unknown_fields=True, kw_only=True):
    version: str
    path: str
    offset: Offset = 0
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 300


class DiffLines(Struct, frozen=True):
    """`text` has some of the `total` lines of a unified diff. The new file has `length` lines."""

    change: Change
    remark: str
    added: int
    removed: int
    hunks: int
    length: int
    total: int
    text: str


class Acceptance(Subject, forbid_unknown_fields=True, kw_only=True):
    """`paths` accept or reject a file or a directory. The nearest holds, and "" stands for all.

    `hunks` has those to take of a file, numbered from 1. `keep` settles a conflict.
    """

    version: str
    paths: dict[str, bool] = field(default_factory=dict)
    hunks: dict[str, list[int]] = field(default_factory=dict)
    keep: Keep | None = None


class Accepted(Struct, frozen=True):
    """`turn` was made or decided. A merge may yet be `waiting` for approval, in `session`."""

    turn: str | None
    session: str | None = None
    waiting: bool = False
    notes: tuple[str, ...] = ()


@operations.add("GET", _REVIEW)
async def list_review(call: Call, query: FileFilter) -> Review:
    """List the files of a set of changes, with those that are flagged first."""
    workspace = await call.workspace()
    if query.kind in ("undo", "restore"):
        require(call.grant, "run")
    changes, concerns, notes = await changes_in(workspace, query)
    listing = await call.listings.of(query.key(workspace), changes, concerns)
    folded = [file for files in listing.folded.values() for file in files]
    files = listing.shown + folded if query.folded or not listing.shown else listing.shown
    flagged = [file for file in listing.shown if file.flags]
    files = flagged if query.flagged else files
    if match := query.match.casefold():
        files = [
            file for file in files if match in f"{file.path}\0{file.old_path or ''}".casefold()
        ]
    return Review(
        listing.version,
        dict(listing.counts),
        len(files),
        files[query.offset : query.offset + query.limit],
        len(flagged),
        len(folded) if listing.shown else 0,
        [*listing.folded][:_NAMED_FOLDS],
        [*notes],
        await session_to_tell(workspace, query),
    )


@operations.add("GET", _REVIEW + "/diff")
async def diff_reviewed_file(call: Call, query: FileRange) -> DiffLines:
    """Show some lines of one file's diff."""
    workspace = await call.workspace()
    change = await _seen_change(call, workspace, query)
    found = await compared(workspace, change)
    lines = unified_lines(found.old, found.new, found.hunks)
    text = as_text(b"".join(islice(lines, query.offset, query.offset + query.limit)))
    sizes = found.added, found.removed, len(found.hunks), len(found.new), found.unified_length
    return DiffLines(change, found.remark, *sizes, text)


@operations.add("GET", _REVIEW + "/context")
async def read_reviewed_file(call: Call, query: FileRange) -> list[str]:
    """Give some lines of a file's new version, to show around its hunks."""
    workspace = await call.workspace()
    change = await _seen_change(call, workspace, query)
    lines = (await compared(workspace, change)).new[query.offset : query.offset + query.limit]
    return [as_text(line).removesuffix("\n") for line in lines]


@operations.add("POST", _REVIEW + "/accept", needs=("read",))
async def accept_review(call: Call, body: Acceptance) -> Accepted:
    """Approve, apply, merge, undo or restore what was reviewed, or some of it.

    It needs the rights of that operation. If the changes are no longer those of `version`, the
    answer is 409 with the code `stale`. A conflict is 409 too, with both of its sides.
    """
    workspace = await call.workspace()
    require(call.grant, "approve" if body.kind in ("approval", "kept") else "run")
    if body.keep in ("incoming", "both"):
        require(call.grant, "approve", remark="That is needed to overwrite other edits.")
    listing = await _as_seen(call, workspace, body)
    only, hunks = listing.accepted(body.paths), None
    if body.hunks:
        changes = {path: _change_at(listing, path) for path in body.hunks}
        hunks = {
            os.fsdecode(exact_label((change.root, change.exact_path))): body.hunks[path]
            for path, change in changes.items()
        }
        if not all(hunks.values()):
            raise UsageError("A file has no hunk selected.", "Reject its path instead.")
        only = ["."] if only is None else only
    return await _accept(workspace, body, only, hunks)


async def _accept(workspace: Workspace, body: Acceptance, only: Only, hunks: Hunks) -> Accepted:
    id, keep = body.id, body.keep
    match body.kind:
        case "approval":
            await checked_side(workspace, await workspace.approval(id), only, hunks, keep)
            turn = await workspace.decide(id, approved=True, only=only, hunks=hunks, keep=keep)
            return Accepted(turn.id)
        case "kept":
            applied = await workspace.apply(id, only=only, hunks=hunks, keep=keep)
            return Accepted(applied.turn, notes=applied.notes)
        case "branch" if body.against is None:
            result = await workspace.branch(id).merge(only=only, hunks=hunks, keep=keep)
            if result.outcome == "discarded":
                raise UsageError("Nothing was merged, since the mode here is read-only.")
            merge = (await workspace.branch(id).merges())[0]
            return Accepted(merge.id, merge.session, result.outcome == "pending", result.notes)
        case "undo" if hunks is None:
            undone = await workspace.undo(id, only=only, keep=keep)
            return Accepted(undone.turn, notes=undone.notes)
        case "restore" if only is None:
            scope = await workspace.session(body.session) if body.session else workspace
            restored = await scope.restore(id, keep=keep)
            return Accepted(restored.turn, notes=restored.notes)
    raise UsageError("These changes cannot be accepted, or not in such parts.")


async def _as_seen(call: Call, workspace: Workspace, seen: FileRange | Acceptance) -> Listing:
    changes, concerns, _ = await changes_in(workspace, seen)
    listing = await call.listings.of(seen.key(workspace), changes, concerns)
    if listing.version != seen.version:
        message = "These changes are no longer the ones that you reviewed. Look at them again."
        raise Problem(409, "stale", message)
    return listing


async def _seen_change(call: Call, workspace: Workspace, seen: FileRange) -> Change:
    listing = call.listings.at(seen.key(workspace), seen.version)
    return _change_at(listing or await _as_seen(call, workspace, seen), seen.path)


def _change_at(listing: Listing, path: str) -> Change:
    if path not in listing.by_path:
        raise NotFoundError(f"{inert_line(path)} is not among these changes.")
    return listing.by_path[path]
