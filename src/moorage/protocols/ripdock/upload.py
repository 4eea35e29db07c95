"""The receiving end of one upload (§18). No I/O, no clock."""

import hashlib

from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.codec import envelope, event_from
from moorage.protocols.ripdock.errors import RipDockError, UploadCode

# §18 tells a Runtime not to inspect content, so only what is plainly a program is turned away.
PROGRAM_MARKS = (b"\x7fELF", b"#!/", b"MZ\x90\x00", b"\xcf\xfa\xed\xfe")


class Upload:
    def __init__(self, transfer_id: str, conversation_id: str, wish: m.UploadWish) -> None:
        self._id = transfer_id
        self._conversation = conversation_id
        self._wish = wish
        self._size = 0
        self._head = b""
        self._hash = hashlib.sha256()

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def receive(self, frame: str | bytes) -> m.ChunkAck | m.TransferCompleted | m.TransferFailed:
        """The reply. Any but an acknowledgement ends the upload."""
        return self._chunk(frame) if isinstance(frame, bytes) else self._completion(frame)

    def failure(self, code: UploadCode, message: str) -> m.TransferFailed:
        return m.TransferFailed(self._conversation, m.UploadFailure(code, message, self._id))

    def _chunk(self, chunk: bytes) -> m.ChunkAck | m.TransferFailed:
        if len(chunk) > m.MAX_CHUNK_BYTES:
            return self.failure("transfer.chunk_too_large", "A chunk may have 1 MiB.")
        if self._size + len(chunk) > self._wish.size_bytes:
            return self.failure("transfer.file_too_large", "More bytes came than were declared.")
        if not chunk:
            return self.failure("transfer.invalid_chunk", "A chunk is empty.")
        self._size += len(chunk)
        self._head = (self._head + chunk[:8])[:8]
        self._hash.update(chunk)
        return m.ChunkAck(self._conversation, m.Received(self._id, self._size))

    def _completion(self, frame: str) -> m.TransferCompleted | m.TransferFailed:
        members = None
        try:
            members = envelope(frame)
            event = event_from(members)
        except RipDockError:
            event = None
        if members is None or members["type"] != m.TransferComplete.type:
            return self.failure("transfer.invalid_chunk", "Only transfer.complete may be text.")
        if not (
            isinstance(event, m.TransferComplete)
            and (event.conversation_id, event.payload.transfer_id) == (self._conversation, self._id)
        ):
            return self.failure("transfer.invalid_completion", "That does not end this transfer.")
        if not event.payload.size_bytes == self._size == self._wish.size_bytes:
            return self.failure("transfer.byte_count_mismatch", "The sizes do not agree.")
        if self._head.startswith(PROGRAM_MARKS):
            return self.failure("transfer.unsupported_mime_type", "The file is a program.")
        stored = m.Stored(self._id, self._size, self._wish.mime_type)
        return m.TransferCompleted(self._conversation, stored)
