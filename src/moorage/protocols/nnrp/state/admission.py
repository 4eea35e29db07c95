"""Who may open a session, and which sessions may be resumed. A server's connections share this."""

import hmac
import secrets

from moorage.protocols.nnrp.errors import RefusedError
from moorage.protocols.nnrp.limits import Limits
from moorage.protocols.nnrp.state.lifecycle import OperationRecord, SessionRecord
from moorage.protocols.nnrp.state.schemas import SchemaRegistry
from moorage.protocols.nnrp.wire import (
    ErrorCode,
    Packet,
    SessionOpen,
    SessionOpenAck,
    SessionStatus,
)

_TOKEN_BYTES = 24


class Admission:
    def __init__(
        self, limits: Limits, *, token: str | None = None, schemas: SchemaRegistry | None = None
    ) -> None:
        self.limits = limits
        self.schemas = schemas or SchemaRegistry()
        self._operations = self._operation_bytes = 0
        self._token = token.encode() if token else None
        self._open: set[int] = set()
        self._parked: dict[int, tuple[SessionRecord, int]] = {}
        self._last_id = 0

    def admit(self, packet: Packet, profile_bitmap: int, now_ms: int) -> SessionRecord:
        """The session that a SESSION_OPEN asks for, or `RefusedError`."""
        asked: SessionOpen = packet.meta
        split = asked.resume_token_bytes
        self._check(asked, bytes(packet.body[split : split + asked.auth_bytes]), profile_bitmap)
        self._parked = {key: entry for key, entry in self._parked.items() if entry[1] > now_ms}
        earlier = self._unpark(asked, bytes(packet.body[:split])) if split else None
        is_resumable = asked.session_flags & 1 and self.limits.resume_window > 0
        credit = asked.max_in_flight_operations or self.limits.session_operations
        terms = SessionOpenAck(
            session_id=earlier.id if earlier else self._new_id(asked.requested_session_id),
            accepted_profile_id=asked.profile_id,
            accepted_priority_class=asked.priority_class,
            session_status=SessionStatus.RESUMED if earlier else SessionStatus.OPENED,
            schema_id=asked.schema_id,
            schema_version=asked.schema_version,
            granted_operation_credit=credit,
            max_in_flight_operations=credit,
            lease_ttl_ms=int(self.limits.lease * 1000),
            resume_window_ms=int(self.limits.resume_window * 1000),
            resume_token_bytes=_TOKEN_BYTES if is_resumable else 0,
            session_flags_ack=1 if is_resumable else 0,
        )
        session = SessionRecord(terms, self.limits)
        session.resume_token = secrets.token_bytes(terms.resume_token_bytes)
        if earlier:
            session.cache, session.objects = earlier.cache, earlier.objects
            session.settings, session.trace = earlier.settings, earlier.trace
            session.last_operation_id = earlier.last_operation_id
        self._open.add(session.id)
        return session

    def release(self, session: SessionRecord, *, parked_at_ms: int | None = None) -> None:
        """With a time, the session lost its connection, and may be resumed if it asked to be."""
        self._open.discard(session.id)
        if parked_at_ms is not None and session.resume_token and not session.is_closing:
            self._parked[session.id] = session, parked_at_ms + session.terms.resume_window_ms

    def take(self, operation: OperationRecord) -> bool:
        """Count it as work in flight until `give_back`, and tell whether there was room."""
        self._operations += 1
        self._operation_bytes += operation.body_bytes
        return (
            self._operations <= self.limits.operations
            and self._operation_bytes <= self.limits.operation_bytes
        )

    def give_back(self, operation: OperationRecord) -> None:
        self._operations -= 1
        self._operation_bytes -= operation.body_bytes

    def _check(self, asked: SessionOpen, token: bytes, profile_bitmap: int) -> None:
        if self._token is not None and not hmac.compare_digest(token, self._token):
            raise RefusedError(ErrorCode.SESSION_AUTH_FAILED, "The token is missing or wrong.")
        if not (asked.profile_id and profile_bitmap >> (asked.profile_id - 1) & 1):
            raise RefusedError(ErrorCode.PROFILE_UNSUPPORTED, "That profile was not negotiated.")
        try:
            self.schemas.check_binding(asked.profile_id, (asked.schema_id, asked.schema_version))
        except RefusedError as error:
            raise RefusedError(ErrorCode.SCHEMA_UNSUPPORTED, error.cause) from None
        if asked.max_in_flight_operations > (most := self.limits.session_operations):
            raise _over_limit(f"A session may have {most} operations in flight.")

    def _unpark(self, asked: SessionOpen, token: bytes) -> SessionRecord:
        parked = self._parked.get(asked.requested_session_id)
        if parked is None or not hmac.compare_digest(token, parked[0].resume_token):
            raise RefusedError(ErrorCode.RESUME_REJECTED, "That session cannot be resumed.")
        terms = parked[0].terms
        agreed = (terms.accepted_profile_id, terms.schema_id, terms.schema_version)
        if (asked.profile_id, asked.schema_id, asked.schema_version) != agreed:
            cause = "That session has another profile or schema."
            raise RefusedError(ErrorCode.RESUME_REJECTED, cause)
        return self._parked.pop(asked.requested_session_id)[0]

    def _new_id(self, wanted: int) -> int:
        if len(self._open) >= self.limits.sessions:
            raise _over_limit(f"The server has its limit of {self.limits.sessions} sessions.")
        if wanted in self._open or wanted in self._parked:
            raise _over_limit(f"Session {wanted} is taken.")
        if len(self._open) + len(self._parked) >= self.limits.sessions:
            del self._parked[next(iter(self._parked))]
        while not wanted or wanted in self._open or wanted in self._parked:
            wanted = self._last_id = self._last_id % 0xFFFFFFFF + 1
        return wanted


def _over_limit(cause: str) -> RefusedError:
    return RefusedError(ErrorCode.SESSION_LIMIT_REACHED, cause)
