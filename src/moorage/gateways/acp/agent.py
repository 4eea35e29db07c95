"""Moorage's own agent, as the methods that an editor calls."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from acp import PROTOCOL_VERSION, Client, RequestError, schema

from moorage.core.errors import MoorageError, NotFoundError, UsageError
from moorage.core.results import Mode
from moorage.core.text import inert, inert_line
from moorage.core.version import VERSION
from moorage.gateways.acp import slash_commands
from moorage.gateways.acp.content import read_prompt
from moorage.gateways.acp.conversation import Conversation
from moorage.gateways.acp.transcript import said
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")

_MODES: dict[Mode, str] = {
    "read-only": "Discard every change",
    "ask": "Ask before applying any change",
    "auto": "Ask before a change that would lose work",
    "trust": "Apply changes without asking",
}
_SESSIONS_LISTED = 200
_NO_SERVERS = "The editor's MCP servers are not used. Add one with `moorage connector add`."


def error_of(error: MoorageError) -> RequestError:
    """Editors show the message, and few show `data`."""
    codes = {UsageError: -32602, NotFoundError: -32002}
    return RequestError(codes.get(type(error), -32603), inert(str(error)), {"code": error.code})


def _reporting(method: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    @functools.wraps(method)
    async def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except MoorageError as error:
            raise error_of(error) from None

    return wrapper


class Agent:
    """`workspace_of` opens the folder that the editor names. New sessions are on `branch`."""

    def __init__(
        self, workspace_of: Callable[[Path | None], Awaitable[Workspace]], branch: str | None
    ) -> None:
        self._workspace_of = workspace_of
        self._branch = branch
        self._conversations: dict[str, Conversation] = {}
        self._greetings: set[asyncio.Task[None]] = set()

    def on_connect(self, client: Client) -> None:
        self._client = client

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="moorage", title="Moorage", version=VERSION),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities()
                ),
            ),
        )

    @_reporting
    async def new_session(
        self, cwd: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        workspace = await self._workspace(cwd)
        session = await workspace.new_session(branch=self._branch)
        modes = await _modes(session)
        self._greet(self._open(workspace, session), bool(mcp_servers))
        return schema.NewSessionResponse(session_id=session.id, modes=modes)

    @_reporting
    async def load_session(self, cwd: str, session_id: str, **_: Any) -> schema.LoadSessionResponse:
        workspace = await self._workspace(cwd)
        conversation = self._open(workspace, await workspace.session(session_id))
        await conversation.replay()
        modes = await _modes(conversation.session)
        self._greet(conversation, has_servers=False)
        return schema.LoadSessionResponse(modes=modes)

    @_reporting
    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        workspace = await self._workspace(cwd)
        sessions = [
            schema.SessionInfo(
                session_id=info.id,
                cwd=str(workspace.folder),
                title=inert_line(info.title),
                updated_at=info.updated_at,
            )
            for info in await workspace.sessions(_SESSIONS_LISTED)
            if info.title and not (info.archived or info.merges)
        ]
        return schema.ListSessionsResponse(sessions=sessions)

    @_reporting
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self._conversation(session_id).session.configure(mode=cast(Mode, mode_id))

    @_reporting
    async def prompt(
        self, session_id: str, prompt: Sequence[object], **_: Any
    ) -> schema.PromptResponse:
        reason = await self._conversation(session_id).prompt(*read_prompt(prompt))
        return schema.PromptResponse(stop_reason=reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if conversation := self._conversations.get(session_id):
            conversation.cancel()

    async def _workspace(self, cwd: str | None) -> Workspace:
        if cwd is not None and not Path(cwd).is_absolute():
            raise UsageError(f"The folder {inert_line(cwd)} is not an absolute path.")
        return await self._workspace_of(None if cwd is None else Path(cwd))

    def _open(self, workspace: Workspace, session: Session) -> Conversation:
        new = Conversation(self._client, workspace, session)
        return self._conversations.setdefault(session.id, new)

    def _conversation(self, id: str) -> Conversation:
        if id not in self._conversations:
            raise NotFoundError(f"The session {inert_line(id)} is not open.", "Load it first.")
        return self._conversations[id]

    def _greet(self, conversation: Conversation, has_servers: bool) -> None:
        async def greet() -> None:
            # An editor drops the updates of a session whose ID it has not been told yet.
            await asyncio.sleep(0.05)
            commands = slash_commands.available()
            await conversation.send(schema.AvailableCommandsUpdate(available_commands=commands))
            await conversation.send(said(_NO_SERVERS) if has_servers else None)

        self._greetings.add(task := asyncio.create_task(greet()))
        task.add_done_callback(self._greetings.discard)


async def _modes(session: Session) -> schema.SessionModeState:
    modes = [
        schema.SessionMode(id=mode, name=mode.capitalize(), description=description)
        for mode, description in _MODES.items()
    ]
    current, _ = await session.choices()
    return schema.SessionModeState(current_mode_id=current, available_modes=modes)
