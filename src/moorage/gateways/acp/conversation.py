"""One session as an editor sees it: its prompts, each seen through to its end."""

import asyncio
from collections.abc import Sequence

from acp import Client, schema

from moorage.core import events
from moorage.core.errors import ModelError, MoorageError, StateError
from moorage.gateways.acp import permissions, slash_commands
from moorage.gateways.acp.transcript import Transcript, Update, said
from moorage.runtime.control.turn_handle import Turn
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace


class Conversation:
    def __init__(self, client: Client, workspace: Workspace, session: Session) -> None:
        self.session = session
        self._client = client
        self._workspace = workspace
        self._transcript = Transcript(workspace)
        self._working: asyncio.Task[None] | None = None
        self._shown = 0

    async def replay(self) -> None:
        transcript = Transcript(self._workspace, replay=True)
        async for event in self.session.events():
            await self.send(await transcript.update_for(event.data))
            self._shown = event.seq

    async def prompt(self, text: str, images: Sequence[bytes]) -> schema.StopReason:
        if self._working:
            raise StateError("A prompt is already running here.", "Wait for it, or cancel it.")
        if slash_commands.is_command(text):
            await self.send(said(await slash_commands.run(self._workspace, self.session, text)))
            return "end_turn"
        self._transcript = Transcript(self._workspace)
        self._working = working = asyncio.create_task(self._work(text, images))
        try:
            await asyncio.wait([working])
            if not working.cancelled():
                working.result()
                return "end_turn"
            await self.session.cancel()
            async for event in self.session.events(self._shown):
                await self._show(event)
            return "cancelled"
        finally:
            working.cancel()
            self._working = None

    def cancel(self) -> None:
        if self._working:
            self._working.cancel()

    async def send(self, update: Update | schema.AvailableCommandsUpdate | None) -> None:
        if update:
            await self._client.session_update(self.session.id, update)

    async def _work(self, text: str, images: Sequence[bytes]) -> None:
        self._shown = (await self.session.info()).last_seq
        with self._workspace.attended(self.session.id):
            # A loaded session may still wait for an answer. The message then joins that turn.
            waiting = await self._workspace.approvals(self.session.id)
            if waiting and await self.session.steer(text, images=images):
                turn = await self._ask(waiting[-1].id)
            else:
                turn = await self.session.start(text, images=images)
            while turn and isinstance(last := await self._watch(turn), events.TurnWaiting):
                turn = await self._ask(last.approval)
            if turn and isinstance(last, events.TurnFailed):
                raise ModelError(last.message)

    async def _watch(self, turn: Turn) -> object:
        """Its last event. A question that is still open then is dropped, and put again."""
        questions: list[asyncio.Task[Turn | None]] = []
        try:
            async for event in turn.events():
                await self._show(event)
                data = event.data
                # Only the turn's own files make it rest. For the others, a command or a job waits.
                if isinstance(data, events.ApprovalRequested) and (
                    data.kind != "files" or event.turn != turn.id
                ):
                    questions.append(asyncio.create_task(self._ask(data.id)))
            return data
        finally:
            for question in questions:
                question.cancel()

    async def _show(self, event: events.Event) -> None:
        if event.seq > self._shown:
            self._shown = event.seq
            await self.send(await self._transcript.update_for(event.data))

    async def _ask(self, approval: str) -> Turn | None:
        try:
            return await permissions.ask(self._workspace, approval, self.session.id, self._put)
        except MoorageError as error:
            await self.send(said(str(error)))
            return None

    async def _put(
        self, request: schema.RequestPermissionRequest
    ) -> schema.RequestPermissionResponse:
        return await self._client.request_permission(
            request.session_id, request.tool_call, request.options
        )
