"""The things that can be reviewed, and the changes of each."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from moorage.core.effects import Change, Step, changes_of, same_entry, steps_of
from moorage.core.errors import ConflictError, NotFoundError, UsageError
from moorage.core.events import Concern, EffectsRedone, EffectsReported, EffectsUndone
from moorage.core.results import Revision
from moorage.core.text import listed
from moorage.runtime.history.journal import place_of
from moorage.runtime.workspace import Workspace

Kind = Literal["approval", "kept", "branch", "turn", "session", "event", "undo", "restore"]

_RECENT_TURNS = 20


class Subject(Struct, forbid_unknown_fields=True, kw_only=True):
    """`id` names a pending approval, a command's kept changes, a branch, a turn or a session.

    For an `event` it is a `seq` in `session`. For an `undo` or a `restore` it is a turn, and the
    changes are a preview. With `against`, they lead from that branch's files to those of `id`.
    """

    kind: Kind
    id: str
    session: str | None = None
    against: str | None = None

    def key(self, workspace: Workspace) -> tuple[str | None, ...]:
        return workspace.id, self.kind, self.id, self.session, self.against


class Changes(NamedTuple):
    changes: list[Change]
    concerns: Sequence[Concern] = ()
    notes: Sequence[str] = ()


async def changes_in(workspace: Workspace, subject: Subject) -> Changes:
    id = subject.id
    match subject.kind:
        case "approval":
            approval = await workspace.approval(id)
            return Changes(approval.changes, approval.concerns)
        case "kept":
            return Changes((await workspace.kept(id)).changes)
        case "branch":
            changes = await workspace.branch(id).changes()
            if subject.against is None:
                return Changes(changes)
            return Changes(_between(await workspace.branch(subject.against).changes(), changes))
        case "turn":
            return Changes(await workspace.changes(id))
        case "session":
            return Changes(await (await workspace.session(id)).changes())
        case "event":
            if not (subject.session and id.isascii() and id.isdigit() and len(id) <= 16):
                raise UsageError("An event is named by its session and its seq.")
            return Changes(await event_changes(workspace, subject.session, int(id)))
        case "undo" | "restore":
            return await _preview(workspace, subject)


async def event_changes(workspace: Workspace, session: str, seq: int) -> list[Change]:
    for event in await (await workspace.session(session)).read_events(seq - 1, limit=1):
        if isinstance(event.data, EffectsReported | EffectsUndone | EffectsRedone):
            return event.data.changes
    raise NotFoundError(f"Event {seq} lists no changes.")


async def session_to_tell(workspace: Workspace, subject: Subject) -> str | None:
    """The one whose agent should get comments on the changes. A wrapped program cannot be told."""
    session = await _author(workspace, subject)
    turns = await workspace.turns(session, _RECENT_TURNS) if session else []
    kinds = (turn.kind for turn in turns if turn.kind in ("agent", "checkpoint"))
    return None if next(kinds, None) == "checkpoint" else session


async def _author(workspace: Workspace, subject: Subject) -> str | None:
    branch = subject.id
    match subject.kind:
        case "approval":
            session = await workspace.session((await workspace.approval(subject.id)).session)
            if (merged := (await session.info()).merges) is None:
                return session.id
            branch = merged
        case "kept":
            return (await workspace.kept(subject.id)).session
        case "turn":
            return (await workspace.turn(subject.id)).session
        case "session":
            return subject.id
        case "event":
            return subject.session
        case "undo" | "restore":
            return None
    sessions = [info for info in await workspace.sessions() if info.branch == branch]
    # Prefer an agent's session to one that only ran a check, which has used no tokens.
    sessions.sort(key=lambda info: not info.usage.input_tokens)
    return sessions[0].id if sessions else None


async def _preview(workspace: Workspace, subject: Subject) -> Changes:
    """A dry run stores no merged content, so a file that it merges shows the recorded change."""
    is_undo = subject.kind == "undo"
    done = await (
        workspace.changes(subject.id)
        if is_undo
        else workspace.changes_since(subject.id, subject.session)
    )
    recorded = [Step(step.root, step.path, step.after, step.before) for step in steps_of(done)]
    scope = await workspace.session(subject.session) if subject.session else workspace
    try:
        result: EffectsUndone | Revision = await (scope.undo if is_undo else scope.restore)(
            subject.id, dry_run=True
        )
    except ConflictError as error:
        note = f"These were changed since, and are in the way: {listed([*error.paths])}."
        return Changes(changes_of(recorded), notes=[note] if error.paths else [error.cause])
    stored = {step.after.digest for step in recorded if step.after}
    by_place = {place_of(step): step for step in recorded}
    steps = [
        by_place.get(place_of(step), step)
        if step.after and step.after.digest not in stored
        else step
        for step in steps_of(result.changes)
    ]
    left = [f"These stay as they are: {listed([*result.left])}."] if result.left else []
    return Changes(changes_of(steps), notes=[*result.notes, *left])


def _between(first: list[Change], second: list[Change]) -> list[Change]:
    """Where a branch has not changed a path, it has the version that the other started from."""
    old, new = ({place_of(step): step for step in steps_of(each)} for each in (first, second))
    steps = (
        Step(
            *place,
            old[place].after if place in old else new[place].before,
            new[place].after if place in new else old[place].before,
        )
        for place in old.keys() | new.keys()
    )
    return changes_of(step for step in steps if not same_entry(step.before, step.after))
