"""What a run remembers, within bounds: its revisions and its Apply transactions."""

import hashlib
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from moorage.protocols.refine.actions import result_of
from moorage.protocols.refine.messages import (
    ActionCompleted,
    ActionRejected,
    ApplyRequested,
    ResyncReason,
)
from moorage.protocols.refine.values import ApplyOutcome, Snapshot

K = TypeVar("K")
V = TypeVar("V")

_REMEMBERED = 10_000


def remember(memory: dict[K, V], key: K, value: V) -> None:
    memory[key] = value
    if len(memory) > _REMEMBERED:
        del memory[next(iter(memory))]


def digest(value: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(value)).digest()


class Revisions:
    def __init__(self) -> None:
        self._digests: dict[str, bytes] = {}
        self._newest: str | None = None

    def admit(self, snapshot: Snapshot) -> ResyncReason | None:
        """The newest may come again, as it does after a reconnection. No other may."""
        revision, content = snapshot.revision, digest(snapshot.sources)
        if revision == self._newest:
            return None if self._digests[revision] == content else "conflictingRevision"
        if revision in self._digests:
            return "reusedRevision"
        remember(self._digests, revision, content)
        self._newest = revision
        return None


@dataclass
class Transaction:
    request: ApplyRequested
    expected_text: bytes  # The digest of the source once the edits are made.
    ending: ActionCompleted | ActionRejected | None = None

    def judge(self, outcome: ApplyOutcome) -> ActionCompleted | ActionRejected:
        action_id, result = self.request.action_id, result_of(outcome)
        if result != "completed":
            return ActionRejected(action_id, result)
        snapshot, request = outcome.snapshot, self.request.request
        is_new = snapshot is not None and snapshot.revision != request.expected_revision
        source = snapshot.source(request.source_id) if snapshot and is_new else None
        if source and digest(source.text) == self.expected_text:
            return ActionCompleted(action_id)
        return ActionRejected(action_id, "applyNotProven")
