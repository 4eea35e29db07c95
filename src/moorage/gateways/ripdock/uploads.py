"""Files that a Device sends (§18). Each lands in the folder `uploads`, as a turn of its own."""

import asyncio
import secrets
import tempfile
import time
from pathlib import PurePosixPath
from typing import IO

from msgspec import Struct

from moorage.core.errors import MoorageError
from moorage.gateways.ripdock.channel import Channel
from moorage.gateways.ripdock.greeting import mode_for
from moorage.gateways.ripdock.hub import Hub, Link, log
from moorage.gateways.ripdock.trust.state import Notes
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.errors import POLICY_VIOLATION, RipDockError, invalid
from moorage.protocols.ripdock.filenames import safe_name
from moorage.protocols.ripdock.times import stamp
from moorage.protocols.ripdock.upload import Upload
from moorage.runtime.session import Session

UPLOADS = "uploads"
_SUFFIXES = {"image/jpeg": ".jpg", "image/png": ".png", "application/pdf": ".pdf"}
_CITABLE_FOR = 86_400
_MOST_WAITING = 64
_NOTICE_SECONDS = 60  # How long a lapsed ticket is kept, so that its Device can be told.

_Outcome = m.TransferCompleted | m.TransferFailed


class Ticket(Struct, frozen=True):
    device: str
    conversation: str
    wish: m.UploadWish
    path: str
    until: float


class _Ending(Struct, frozen=True):
    """What the Device's socket is yet to be told, if the upload came to another server."""

    completed: m.TransferCompleted | None = None
    failed: m.TransferFailed | None = None


def _endings(hub: Hub) -> Notes[_Ending]:
    return Notes(hub.registry.store, "ending", _Ending)


def _tickets(hub: Hub, kind: str = "ticket") -> Notes[Ticket]:
    """A ticket is taken by the one socket that may use it, and kept as `uploaded` afterwards."""
    return Notes(hub.registry.store, kind, Ticket)


async def is_upload(link: Link, transfer: str) -> bool:
    found = [await _tickets(link.hub, kind).get(transfer) for kind in ("ticket", "uploaded")]
    return any(ticket and ticket.device == link.device.id for ticket in found)


class Uploads:
    """Those of one link."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._tickets = _tickets(link.hub)
        self._waiting: list[str] = []

    async def request(self, session: Session, wish: m.UploadWish) -> None:
        link = self._link
        if wish.direction == "runtime_to_app":
            raise invalid("Files for an App go by HTTPS.")
        if mode_for(link.hub, link.device, (await session.choices())[0]) == "read-only":
            failure = m.UploadFailure("transfer.invalid_request", "The session is read-only.")
            await link.channel.send(m.TransferFailed(session.id, failure))
            return
        self._waiting = [each for each in self._waiting if await self._tickets.get(each)]
        if len(self._waiting) >= _MOST_WAITING:
            raise RipDockError("runtime.rate_limited", "Too many uploads are waiting.")
        transfer = secrets.token_urlsafe(24)
        until = time.time() + (await link.hub.registry.limits()).transfer
        # The name is ours, so no upload can replace a file or be taken for a setting.
        stem = PurePosixPath(safe_name(wish.filename or "")).stem
        path = f"{UPLOADS}/{stem}-{secrets.token_hex(3)}{_SUFFIXES[wish.mime_type]}"
        wish = m.UploadWish(wish.mime_type, wish.size_bytes)
        ticket = Ticket(link.device.id, session.id, wish, path, until)
        await self._tickets.add(transfer, ticket, until + _NOTICE_SECONDS)
        self._waiting.append(transfer)
        link.spawn(self._follow(transfer, until))
        url = routes.socket_url(link.url, routes.UPLOAD.format(transfer=transfer, role="app"))
        slot = m.UploadSlot(transfer, url, 10485760, 1048576, stamp(until))
        await link.channel.send(m.TransferReady(session.id, slot))

    async def abandon(self, transfer: str | None) -> None:
        if not (transfer and await is_upload(self._link, transfer)):
            raise invalid("There is no such transfer.")
        if await self._tickets.take(transfer):
            await _endings(self._link.hub).add(transfer, _Ending(), time.time() + _NOTICE_SECONDS)

    async def path_of(self, transfer: str, conversation: str) -> str:
        ticket = await _tickets(self._link.hub, "uploaded").get(transfer)
        if not ticket or (ticket.device, ticket.conversation) != (
            self._link.device.id,
            conversation,
        ):
            raise invalid("The message cites no finished upload of this conversation.")
        return ticket.path

    async def _follow(self, transfer: str, until: float) -> None:
        send, endings, began = self._link.channel.send, _endings(self._link.hub), time.time()
        while (now := time.time()) < until + _NOTICE_SECONDS:
            if now >= until and (ticket := await self._tickets.take(transfer)):
                failure = m.UploadFailure("transfer.failed", "The upload never began.", transfer)
                await send(m.TransferFailed(ticket.conversation, failure))
                return
            if await endings.get(transfer):
                ending = await endings.take(transfer) or _Ending()
                if outcome := ending.completed or ending.failed:
                    await send(outcome)
                return
            await asyncio.sleep(min(0.05 + (now - began) / 4, 1))


async def serve_upload(hub: Hub, channel: Channel, transfer: str, role: str) -> None:
    ticket = await _tickets(hub).take(transfer) if role == "app" else None
    if (
        not ticket
        or ticket.until <= time.time()
        or not await hub.registry.is_trusted(ticket.device)
    ):
        cause = "There is no such upload."
        raise RipDockError("transfer.invalid_request", cause, close=POLICY_VIOLATION)
    upload = Upload(transfer, ticket.conversation, ticket.wish)
    with tempfile.TemporaryFile() as file:
        try:
            async with asyncio.timeout(ticket.until - time.time()):
                outcome = await _receive(channel, upload, file)
        except TimeoutError:
            outcome = upload.failure("transfer.failed", "The upload took too long.")
        if isinstance(outcome, m.TransferCompleted):
            if await _store(hub, ticket, upload, file):
                await _tickets(hub, "uploaded").add(transfer, ticket, time.time() + _CITABLE_FOR)
            else:
                outcome = upload.failure("transfer.failed", "The file could not be stored.")
    channel.close(last=outcome)
    if ticket.device in hub.links:
        hub.tell(ticket.device, outcome)
        ending = _Ending()
    elif isinstance(outcome, m.TransferCompleted):
        ending = _Ending(completed=outcome)
    else:
        ending = _Ending(failed=outcome)
    await _endings(hub).add(transfer, ending, time.time() + _NOTICE_SECONDS)


async def _receive(channel: Channel, upload: Upload, file: IO[bytes]) -> _Outcome:
    while (frame := await channel.receive()) is not None:
        if not isinstance(reply := upload.receive(frame), m.ChunkAck):
            return reply
        assert isinstance(frame, bytes)
        file.write(frame)
        await channel.send(reply)
    return upload.failure("transfer.missing_completion", "The socket closed too early.")


async def _store(hub: Hub, ticket: Ticket, upload: Upload, file: IO[bytes]) -> bool:
    if not await hub.registry.is_trusted(ticket.device):
        return False
    try:
        changes = await hub.workspace.files.upload(ticket.conversation, ticket.path, file)
    except MoorageError as error:
        log.warning("Could not store an upload: %s", error)
        return False
    return any(change.after and change.after.digest == upload.sha256 for change in changes)
