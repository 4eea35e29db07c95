"""Sending a Device what happens in the conversations that it has shown interest in."""

import asyncio
from collections.abc import AsyncIterator

from moorage.core.records import OPEN_STATES
from moorage.gateways.ripdock.artifacts import Artifacts
from moorage.gateways.ripdock.history import slices
from moorage.gateways.ripdock.hub import Link
from moorage.gateways.ripdock.transcript import Artifact, Card, Piece, Text, Transcript, Whole
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.codec import encode
from moorage.runtime.session import Session

_MOST_FOLLOWED = 32
_MOST_SHOWN = 64


class Streams:
    """Each follows the log with a cursor of its own, so a slow Device stalls nobody."""

    def __init__(self, link: Link, artifacts: Artifacts) -> None:
        self._link = link
        self._artifacts = artifacts
        self._following: dict[str, asyncio.Task[None]] = {}

    async def follow(self, session: Session) -> None:
        """From now on. An App appends what it gets, so nothing earlier may be sent again."""
        task = self._following.pop(session.id, None)
        if task is None:
            live_after = (await session.info()).last_seq
            turns = await self._link.hub.workspace.turns(session.id, states=OPEN_STATES)
            start = min([live_after, *(turn.first_seq - 1 for turn in turns)])
            task = self._link.spawn(self._relay(session, start, live_after))
        self._following[session.id] = task
        if len(self._following) > _MOST_FOLLOWED:
            self.leave(next(iter(self._following)))

    def leave(self, conversation: str) -> None:
        if task := self._following.pop(conversation, None):
            task.cancel()

    async def say(self, conversation: str, id: str, text: str, approval: str | None = None) -> None:
        """A whole message that is for this Device alone, and no part of the history."""
        await self._send(conversation, Text(id, text), [])
        await self._send(conversation, Whole(id, "assistant", text, "", approval=approval), [])

    async def note_shown(self, conversation: str, approval: str) -> None:
        shown = self._link.device.shown
        if self._link.channel.is_open and (conversation, approval) not in shown:
            await self._link.update(shown=(*shown, (conversation, approval))[-_MOST_SHOWN:])

    async def _relay(self, session: Session, start: int, live_after: int) -> None:
        transcript, offered = Transcript(self._link.hub.workspace), list[str]()
        async for event in session.events(start, follow=True):
            async for piece in transcript.read(event):
                if event.seq > live_after:
                    await self._send(session.id, piece, offered)

    async def _send(self, conversation: str, piece: Piece, offered: list[str]) -> None:
        send = self._link.channel.send
        match piece:
            case Text():
                for part in slices(piece.text):
                    await send(m.MessageDelta(part, conversation, piece.message))
            case Card() if self._takes_cards():
                block = m.Block("activity.code.run", m.ACTIVITY, encode(piece.activity))
                await send(m.MessageBlock(block, conversation, piece.message))
            case Artifact():
                if await self._artifacts.offer(conversation, piece):
                    offered.append(piece.id)
            case Whole(role="assistant"):
                if piece.approval:
                    await self.note_shown(conversation, piece.approval)
                if piece.ending == "turn.failed":
                    await send(m.Error("runtime.unavailable", "The turn failed.", conversation))
                else:
                    await send(m.MessageCompleted(conversation, piece.id, tuple(offered) or None))
                if piece.ending == "turn.cancelled":
                    await send(m.RuntimeStatus("interrupted"))
                offered.clear()

    def _takes_cards(self) -> bool:
        abilities = self._link.abilities
        return self._link.device.shows_commands and (
            not abilities or abilities.features.tool_cards or m.ACTIVITY in abilities.content_types
        )


async def replay(link: Link, session: Session) -> AsyncIterator[Piece]:
    transcript = Transcript(link.hub.workspace)
    async for event in session.events():
        async for piece in transcript.read(event):
            yield piece
