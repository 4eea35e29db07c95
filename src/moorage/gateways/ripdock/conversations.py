"""What a resumed Device asks of conversations (§11). A conversation is a session."""

import time
from collections.abc import Sequence
from contextlib import suppress

from moorage.core.errors import NotFoundError, StateError
from moorage.core.records import OPEN_STATES, TurnInfo
from moorage.gateways.ripdock import history
from moorage.gateways.ripdock.artifacts import Artifacts
from moorage.gateways.ripdock.channel import LONGEST_ID
from moorage.gateways.ripdock.commands import Commands
from moorage.gateways.ripdock.greeting import is_looser, mode_for
from moorage.gateways.ripdock.hub import Link
from moorage.gateways.ripdock.stream import Streams, replay
from moorage.gateways.ripdock.transcript import Artifact, Whole
from moorage.gateways.ripdock.trust.state import Notes
from moorage.gateways.ripdock.uploads import UPLOADS, Uploads
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.errors import RipDockError, invalid
from moorage.protocols.ripdock.times import nanoseconds
from moorage.runtime.session import Session

_REPEATS_KNOWN_FOR = 7 * 86_400
_MOST_RECENT = 16


class Conversations:
    def __init__(self, link: Link) -> None:
        self.uploads = Uploads(link)
        self.artifacts = Artifacts(link)
        self._link = link
        self._send = link.channel.send
        self._workspace = link.hub.workspace
        self._route = (link.hub.runtime_id, self._workspace.id)
        self._streams = Streams(link, self.artifacts)
        self._commands = Commands(link, self._streams)
        self._done = Notes(link.hub.registry.store, "request", str)

    async def rejoin(self) -> None:
        """Follow those of this Device's conversations that have a turn open."""
        for id in self._link.device.conversations:
            if await self._workspace.turns(id, states=OPEN_STATES):
                await self._streams.follow(await self._workspace.session(id))

    async def find(self, conversation: str) -> Session:
        with suppress(NotFoundError):
            session = await self._workspace.session(conversation)
            if not (await session.info()).archived:
                return session
        raise RipDockError("conversation.not_found", "There is no such conversation.")

    async def create(self, request: m.ConversationCreate) -> None:
        if len(request.client_message_id) > LONGEST_ID:
            raise invalid(f"A client_message_id may have {LONGEST_ID} characters.")
        key = f"{self._link.device.id} {self._workspace.id} {request.client_message_id}"
        if earlier := await self._done.get(key):
            session = await self._workspace.session(earlier)
        else:
            mode = mode_for(self._link.hub, self._link.device)
            session = await self._workspace.new_session(mode=mode)
            await self._done.set(key, session.id, time.time() + _REPEATS_KNOWN_FOR)
        at = (await session.info()).created_at
        await self._streams.follow(session)
        await self._send(
            m.ConversationCreated(*self._route, session.id, request.client_message_id, at)
        )

    async def list_all(self) -> None:
        infos = [info for info in await self._workspace.sessions() if not info.archived]
        summaries = [
            m.Summary(info.id, info.title or None, info.created_at, info.updated_at)
            for info in sorted(infos, key=lambda info: info.updated_at, reverse=True)
        ]
        await self._send(m.ConversationListed(*self._route, history.first_that_fit(summaries)))

    async def sync(self, request: m.ConversationSync) -> None:
        after, session = nanoseconds(request.after), await self.find(request.conversation_id)
        await self._streams.follow(session)
        pieces = [p async for p in replay(self._link, session) if isinstance(p, Whole | Artifact)]
        later = [
            pair
            for pair in history.synced(piece for piece in pieces if isinstance(piece, Whole))
            if nanoseconds(pair[1].created_at) > after
        ]
        sent = history.first_that_fit([message for _, message in later])
        asked = {whole.approval for whole, _ in later[: len(sent)]}
        for approval in await self._workspace.approvals(session.id):
            if approval.id in asked:
                await self._streams.note_shown(session.id, approval.id)
        cursor = sent[-1].created_at if sent else request.after
        await self._send(
            m.ConversationSynced(*self._route, session.id, request.after, cursor, sent)
        )
        for piece in pieces:
            if isinstance(piece, Artifact):
                await self.artifacts.offer(session.id, piece)

    async def entitle(self, request: m.TitleGenerate) -> None:
        session = await self.find(request.conversation_id)
        title = history.title_from(request.messages)
        await session.configure(title=title)
        await self._send(m.TitleGenerated(*self._route, session.id, title))

    async def delete(self, request: m.ConversationDelete) -> None:
        """It is archived: the log stays, since undo and the operator's audit rest on it."""
        session = await self.find(request.conversation_id)
        options = (request.runtime_options or {}).get("moorage", {})
        if options.keys() - {"cancel"} or not isinstance(options.get("cancel", False), bool):
            raise invalid('The one option is {"moorage": {"cancel": true}}.')
        if await self._open_turns(session):
            if not options.get("cancel"):
                why = ("moorage", "turn_open", "The agent is still at work. Stop it and delete?")
                await self._send(m.DeleteBlocked(*self._route, session.id, *why))
                return
            if "message:cancel" not in self._link.device.scopes:
                raise RipDockError("authorization.denied", "This needs message:cancel.")
            await session.cancel()
        self._streams.leave(session.id)
        await session.configure(archived=True)
        await self._send(m.ConversationDeleted(*self._route, session.id))

    async def say(self, request: m.MessageCreate) -> None:
        link, session = self._link, await self.find(request.conversation_id)
        text = request.content
        for transfer in request.transfer_ids or ():
            text += f"\n\nAttached file: {await self.uploads.path_of(transfer, session.id)}"
        key = f"{link.device.id} {session.id} {request.client_message_id} {text}"
        if await self._done.get(key):
            return
        await self._streams.follow(session)
        if session.id not in link.device.conversations:
            await link.update(conversations=(session.id, *link.device.conversations)[:_MOST_RECENT])
        if not await self._commands.run(session, request.content):
            await self._tell_agent(session, text)
            # A session is named after its first turn, which an upload is too.
            if request.transfer_ids and (await session.info()).title.startswith(f"{UPLOADS}/"):
                await session.configure(
                    title=history.title_from([m.TitleSource("user", request.content)])
                )
        await self._done.set(key, session.id, time.time() + _REPEATS_KNOWN_FOR)

    async def cancel(self, request: m.MessageCancel) -> None:
        """An App has no ID before the first output, so any will do but that of an earlier turn."""
        session = await self.find(request.conversation_id)
        await self._streams.follow(session)
        seq = request.message_id.removeprefix(f"{session.id}.")
        is_ours = seq != request.message_id and seq.isdecimal() and len(seq) < 20
        if any(not is_ours or int(seq) >= t.first_seq for t in await self._open_turns(session)):
            await session.cancel()

    async def _tell_agent(self, session: Session, text: str) -> None:
        current, _ = await session.choices()
        mode = mode_for(self._link.hub, self._link.device, current)
        turns = await self._open_turns(session)
        for turn in turns:
            if turn.state != "interrupted" and is_looser(turn.mode, mode):
                raise RipDockError("authorization.denied", f"The open turn is in {turn.mode} mode.")
        if mode != current:
            await session.configure(mode=mode)
        if not (turns and await session.steer(text)):
            try:
                await session.start(text)
            except StateError:
                if not await session.steer(text):  # Someone else has just begun a turn.
                    raise
        elif pending := await self._workspace.approvals(session.id):
            await self._commands.show(session, pending[0])  # Else the message would seem lost.

    async def _open_turns(self, session: Session) -> Sequence[TurnInfo]:
        return await self._workspace.turns(session.id, states=OPEN_STATES)
