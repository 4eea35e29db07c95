"""Files that the agent hands to a Device (§14). Their bytes are blobs of the workspace."""

import asyncio
import hashlib
import mimetypes
import secrets
import time

from msgspec import Struct
from msgspec.structs import asdict
from starlette.responses import Response

from moorage.core.errors import NotFoundError
from moorage.gateways.ripdock.hub import Hub, Link
from moorage.gateways.ripdock.transcript import Artifact
from moorage.gateways.ripdock.trust.state import Notes
from moorage.gateways.ripdock.uploads import is_upload
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.errors import ArtifactCode, RipDockError
from moorage.protocols.ripdock.filenames import safe_name
from moorage.protocols.ripdock.times import SECOND, nanoseconds, stamp

_OFFERED_FOR = 7 * 86_400  # After it was written, to a Device that has not answered.
_MOST_OPEN = 100


class Offer(Struct, frozen=True):
    device: str
    conversation: str
    artifact: Artifact

    def failure(self, transfer: str, code: ArtifactCode, message: str) -> m.ArtifactFailed:
        payload = m.ArtifactFailure(transfer, self.artifact.id, code, message)
        return m.ArtifactFailed(payload, self.conversation, self.artifact.message)


def offers(hub: Hub) -> Notes[Offer]:
    return Notes(hub.registry.store, "offer", Offer)


class Artifacts:
    """Those of one link."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._offers = offers(link.hub)
        self._answered = Notes(link.hub.registry.store, "answered", bool)
        self._open: dict[str, asyncio.Task[None]] = {}

    async def offer(self, conversation: str, artifact: Artifact) -> bool:
        """Whether it is on offer now. One that the Device has answered is not offered again."""
        link, now = self._link, time.time()
        if artifact.id in self._open:
            return True
        if (
            (link.abilities and not link.abilities.features.runtime_transfers)
            or len(self._open) >= _MOST_OPEN
            or nanoseconds(artifact.at) / SECOND + _OFFERED_FOR < now
            or await self._answered.get(f"{link.device.id} {artifact.id}")
        ):
            return False
        offer, transfer = Offer(link.device.id, conversation, artifact), secrets.token_urlsafe(24)
        if artifact.size > m.MAX_FILE_BYTES:
            await self._settle(offer)
            code: ArtifactCode = "runtime.transfer.file_too_large"
            await link.channel.send(offer.failure(transfer, code, "A file may have 10 MiB."))
            return False
        seconds = (await link.hub.registry.limits()).transfer
        await self._offers.add(transfer, offer, now + seconds)
        self._open[artifact.id] = link.spawn(self._time_out(offer, transfer, seconds))
        await link.channel.send(*_announcement(offer, transfer, link.url, now + seconds))
        return True

    async def acknowledge(self, answer: m.ArtifactReceived | m.ArtifactFailed) -> None:
        given, device = answer.payload, self._link.device.id
        offer = await self._offers.get(given.transfer_id)
        if not offer or (offer.device, offer.artifact.id) != (device, given.artifact_id):
            if await is_upload(self._link, given.transfer_id):
                raise RipDockError("runtime.transfer.wrong_mode", "That transfer is an upload.")
            raise RipDockError("runtime.transfer.unknown", "There is no such transfer.")
        if isinstance(given, m.Receipt):
            if given.size_bytes != offer.artifact.size:
                raise RipDockError("runtime.transfer.size_mismatch", "That is not its size.")
            if given.sha256 != offer.artifact.digest:
                raise RipDockError("runtime.transfer.failed", "That is not its hash.")
        await self._offers.take(given.transfer_id)
        await self._settle(offer)

    async def _settle(self, offer: Offer) -> None:
        key = f"{offer.device} {offer.artifact.id}"
        await self._answered.set(key, True, time.time() + _OFFERED_FOR)
        if timer := self._open.pop(offer.artifact.id, None):
            timer.cancel()

    async def _time_out(self, offer: Offer, transfer: str, seconds: float) -> None:
        await asyncio.sleep(seconds)
        del self._open[offer.artifact.id]
        failure = offer.failure(transfer, "runtime.transfer.timeout", "Nobody fetched the file.")
        await self._link.channel.send(failure)


async def download(hub: Hub, transfer: str) -> Response:
    """Whoever has the URL may fetch it, until it expires, is answered or its Device is revoked."""
    offer = await offers(hub).get(transfer)
    if offer is None or not await hub.registry.is_trusted(offer.device):
        return Response(status_code=404)
    try:
        content = await hub.workspace.read_blob(offer.artifact.digest)
    except NotFoundError:
        content = b""
    if hashlib.sha256(content).hexdigest() != offer.artifact.digest:
        failure = offer.failure(transfer, "runtime.transfer.missing_file", "The file is gone.")
        hub.tell(offer.device, failure)
        return Response(status_code=404)
    headers = {"Content-Type": _type_of(offer.artifact), "Content-Disposition": "attachment"}
    return Response(content, headers=headers)


def _type_of(artifact: Artifact) -> str:
    kind, packing = mimetypes.guess_type(safe_name(artifact.path))
    return kind if kind and not packing else "application/octet-stream"


def _announcement(offer: Offer, transfer: str, base_url: str, until: float) -> list[m.Message]:
    artifact = offer.artifact
    file = m.Download(
        transfer_id=transfer,
        artifact_id=artifact.id,
        filename=safe_name(artifact.path),
        mime_type=_type_of(artifact),
        size_bytes=artifact.size,
        sha256=artifact.digest,
        download_url=base_url + routes.ARTIFACT.format(transfer=transfer),
        expires_at=stamp(until),
    )
    created = m.ArtifactCreated(
        **{name: value for name, value in asdict(file).items() if value is not None},
        conversation_id=offer.conversation,
        message_id=artifact.message,
        created_at=artifact.at,
    )
    return [created, m.ArtifactOffered(file, offer.conversation, artifact.message)]
