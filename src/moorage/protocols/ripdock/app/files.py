"""Sending a file to a Runtime, and saving one that it offers (§14, §18)."""

import asyncio
import hashlib
import itertools
import mimetypes
from contextlib import suppress
from pathlib import Path

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from moorage.core.errors import UsageError
from moorage.core.text import inert_line
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.app.explanations import explained
from moorage.protocols.ripdock.app.state import read
from moorage.protocols.ripdock.app.transport import PATIENCE, Transport
from moorage.protocols.ripdock.codec import encode
from moorage.protocols.ripdock.errors import RipDockError
from moorage.protocols.ripdock.filenames import safe_name

_MARKS: dict[m.UploadType, bytes] = {
    "image/jpeg": b"\xff\xd8\xff",
    "image/png": b"\x89PNG\r\n\x1a\n",
    "application/pdf": b"%PDF-",
}


def load(path: Path) -> tuple[m.UploadWish, bytes]:
    """The type is told by the content, whatever the name says."""
    shown = inert_line(str(path))
    try:
        with path.open("rb") as file:
            content = file.read(m.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {shown}: {error.strerror}.") from None
    if len(content) > m.MAX_FILE_BYTES:
        raise UsageError(f"{shown} is larger than RipDock's 10 MiB.")
    for kind, mark in _MARKS.items():
        if content.startswith(mark):
            return m.UploadWish(kind, len(content), safe_name(path.name)), content
    raise UsageError(f"{shown} is not a JPEG, PNG or PDF file, and RipDock sends no other.")


async def upload(transport: Transport, ready: m.TransferReady, content: bytes) -> None:
    slot = ready.payload
    if not transport.is_own(slot.transfer_url):
        raise RipDockError("transfer.invalid_request", "The Runtime wants the file sent elsewhere.")
    with suppress(ConnectionClosed, TimeoutError):
        async with await transport.socket(slot.transfer_url) as link:
            for start in range(0, len(content), slot.max_chunk_bytes):
                await link.send(chunk := content[start : start + slot.max_chunk_bytes])
                ack = await _answer(link, transport)
                if not isinstance(ack, m.ChunkAck) or ack.payload.received_bytes != start + len(
                    chunk
                ):
                    raise explained("transfer.byte_count_mismatch")
            sent = m.Sent(slot.transfer_id, len(content))
            await link.send(encode(m.TransferComplete(ready.conversation_id, sent)))
            if isinstance(await _answer(link, transport), m.TransferCompleted):
                return
    raise explained("transfer.failed")


async def _answer(link: ClientConnection, transport: Transport) -> m.Message:
    async with asyncio.timeout(PATIENCE):
        while True:
            match read(await link.recv(), m.MAX_MESSAGE_BYTES, transport.tolerant):
                case m.ChunkAck() | m.TransferCompleted() as answer:
                    return answer
                case m.TransferFailed() as failure:
                    raise explained(failure.payload.code)
                case m.Error() | RipDockError():
                    raise explained("transfer.failed")


async def download(transport: Transport, file: m.Download, folder: Path) -> Path:
    """It replaces nothing, and is never executable."""
    if not transport.is_own(file.download_url):
        raise RipDockError("runtime.transfer.failed", "A file was offered from another host.")
    content = await transport.fetch(file.download_url, file.size_bytes)
    if len(content) != file.size_bytes:
        raise RipDockError("runtime.transfer.size_mismatch", "A file came with the wrong size.")
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise RipDockError("runtime.transfer.failed", "A file came with the wrong hash.")
    name = Path(safe_name(file.filename))
    if not _is_as_declared(name, file.mime_type.lower(), content):
        name = Path(f"{name}.bin")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            path = folder / (name.with_stem(f"{name.stem}-{number}") if number > 1 else name)
            with suppress(FileExistsError), path.open("xb") as target:
                target.write(content)
                break
    except OSError as error:
        cause = f"Cannot save a file in {inert_line(str(folder))}: {error.strerror}."
        raise RipDockError("runtime.transfer.failed", cause) from None
    return path


def _is_as_declared(name: Path, declared: str, content: bytes) -> bool:
    """Systems name types differently, so only a plain contradiction counts."""
    guessed, _ = mimetypes.guess_type(name)
    for kind, mark in _MARKS.items():
        if declared == kind:
            return content.startswith(mark) and guessed in (kind, None)
    return not declared.startswith(("image/", "audio/", "video/")) or (
        (guessed or declared).partition("/")[0] == declared.partition("/")[0]
    )
