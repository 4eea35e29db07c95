"""Operations on sessions, and the ways to start or stop a turn."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta, Struct

from moorage.core.blobs import digest_of
from moorage.core.errors import NotFoundError, StateError
from moorage.core.events import TurnStarted
from moorage.core.images import LARGEST_IMAGE, MOST_IMAGES
from moorage.core.records import SessionInfo, TurnInfo
from moorage.core.results import Mode, stricter
from moorage.core.settings import Seconds
from moorage.gateways.api.operations import (
    JSON_LIMIT,
    SESSION,
    WORKSPACE,
    Call,
    Operations,
    require,
    require_operator,
)
from moorage.gateways.api.problems import Problem
from moorage.runtime.policy.imported_sessions import SessionOutlook
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace

Short = Annotated[str, Meta(max_length=1000)]

_MESSAGE_LIMIT = JSON_LIMIT + MOST_IMAGES * LARGEST_IMAGE * 4 // 3

operations = Operations()


class SessionFilter(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=100_000)] | None = None


class NewSession(Struct, forbid_unknown_fields=True):
    """With `branch`, all its commands run there. The first of them creates the branch."""

    mode: Mode | None = None
    model: Short | None = None
    title: Short = ""
    branch: Short | None = None


class SessionChange(Struct, forbid_unknown_fields=True):
    mode: Mode | None = None
    model: Short | None = None
    title: Short | None = None
    archived: bool | None = None


class NewTurn(Struct, forbid_unknown_fields=True):
    """`input` is a message for the agent, or the command of an `exec`."""

    input: str
    kind: Literal["agent", "exec"] = "agent"
    timeout: Seconds | None = None


class NewMessage(Struct, forbid_unknown_fields=True):
    """Each of `images` is a PNG, JPEG, GIF or WebP file, in base64."""

    text: Annotated[str, Meta(max_length=JSON_LIMIT)]
    images: list[bytes] = []


class Defaults(Struct, frozen=True):
    mode: Mode


@operations.add("GET", WORKSPACE + "/sessions")
async def list_sessions(call: Call, query: SessionFilter) -> list[SessionInfo]:
    """List the sessions, newest first."""
    return await (await call.workspace()).sessions(query.limit)


@operations.add("POST", WORKSPACE + "/sessions", status=201, needs=("run",))
async def create_session(call: Call, body: NewSession) -> SessionOutlook:
    """Start a session."""
    workspace = await call.workspace()
    _check_choices(call, body, workspace.default_mode)
    session = await workspace.new_session(
        mode=body.mode, model=body.model, title=body.title, branch=body.branch
    )
    return await session.outlook()


@operations.add("GET", WORKSPACE + "/defaults")
async def get_defaults(call: Call) -> Defaults:
    """Tell what a new session gets unless it asks for something else."""
    return Defaults((await call.workspace()).default_mode)


@operations.add("GET", SESSION)
async def get_session(call: Call) -> SessionOutlook:
    """Describe a session."""
    return await (await call.session()).outlook()


@operations.add("PATCH", SESSION, needs=("run",))
async def change_session(call: Call, body: SessionChange) -> SessionOutlook:
    """Change a session. An open turn keeps its model, and takes only a stricter mode."""
    session = await call.session()
    _check_choices(call, body, (await session.choices())[0])
    await session.configure(
        mode=body.mode, model=body.model, title=body.title, archived=body.archived
    )
    return await session.outlook()


@operations.add(
    "POST",
    SESSION + "/turns",
    status=202,
    needs=("run",),
    headers=(("Idempotency-Key", "A repeat with the same key gets the same turn, for ever."),),
    handles_key=True,
)
async def start_turn(call: Call, body: NewTurn) -> TurnInfo:
    """Start a turn. Follow it in the session's events.

    A session has one open agent turn at a time; while it has, this answers 409.
    """
    workspace, session = await call.workspace(), await call.session()
    return await _start(workspace, session, _turn_id(call, session), body)


async def _start(
    workspace: Workspace,
    session: Session,
    turn_id: str | None,
    body: NewTurn,
    images: Sequence[bytes] = (),
) -> TurnInfo:
    if earlier := await _repeated(workspace, session, turn_id, body):
        return earlier
    try:
        if body.kind == "exec":
            turn = await session.start_bash(body.input, timeout=body.timeout, turn_id=turn_id)
        else:
            turn = await session.start(body.input, turn_id=turn_id, images=images)
    except StateError:
        if earlier := await _repeated(workspace, session, turn_id, body):
            return earlier
        raise
    return await workspace.turn(turn.id)


@operations.add(
    "POST", SESSION + "/messages", status=202, needs=("run",), body_limit=_MESSAGE_LIMIT
)
async def send_message(call: Call, body: NewMessage) -> TurnInfo:
    """Add a message to the open agent turn, or start a turn with it if there is none."""
    workspace, session = await call.workspace(), await call.session()
    turn_id, task = _turn_id(call, session), NewTurn(body.text)
    if earlier := await _repeated(workspace, session, turn_id, task):
        return earlier
    if joined := await session.steer(body.text, images=body.images):
        return await workspace.turn(joined)
    return await _start(workspace, session, turn_id, task, body.images)


@operations.add("POST", WORKSPACE + "/turns/{turn}/cancel", needs=("run",))
async def cancel_turn(call: Call) -> TurnInfo:
    """Cancel one turn, and wait until it has ended. The session's other turns go on."""
    workspace = await call.workspace()
    turn = await workspace.turn(call.part("turn"))
    await (await workspace.session(turn.session)).cancel(turn.id)
    return await workspace.turn(turn.id)


@operations.add("POST", SESSION + "/cancel", needs=("run",))
async def cancel_turns(call: Call) -> SessionOutlook:
    """Cancel every open turn of the session, and wait until they have ended."""
    session = await call.session()
    await session.cancel()
    return await session.outlook()


@operations.add("POST", SESSION + "/resume", status=202, needs=("run",))
async def resume_turn(call: Call) -> TurnInfo:
    """Go on with the session's interrupted turn."""
    turn = await (await call.session()).resume()
    return await (await call.workspace()).turn(turn.id)


def _turn_id(call: Call, session: Session) -> str | None:
    """The key names the turn, so the log itself remembers it, across restarts and machines."""
    return call.key and f"t_{digest_of(f'{session.id} {call.key}'.encode())[:24]}"


def _check_choices(call: Call, body: NewSession | SessionChange, current: Mode) -> None:
    if body.mode and stricter(body.mode, current) != body.mode:
        require(call.grant, "approve", remark="A looser mode approves changes ahead of time.")
    if (body.model or "").strip().lower().startswith("local:"):
        require_operator(call.grant, "Such a model is a file or a download of the server's.")


async def _repeated(
    workspace: Workspace, session: Session, turn_id: str | None, body: NewTurn
) -> TurnInfo | None:
    with suppress(NotFoundError):
        if turn_id is not None:
            turn = await workspace.turn(turn_id)
            [first] = await session.read_events(turn.first_seq - 1, limit=1)
            assert isinstance(first.data, TurnStarted)
            if (first.data.kind, first.data.input) != (body.kind, body.input):
                raise Problem(422, "key_reused", "This Idempotency-Key was used for another turn.")
            return turn
    return None
