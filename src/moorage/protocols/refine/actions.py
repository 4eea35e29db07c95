"""A client's memory of the actions that it has asked for, and of the receipts that it owes."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from moorage.protocols.refine.messages import CompleteApply, Refusal
from moorage.protocols.refine.presentation import ActionKind
from moorage.protocols.refine.values import ApplyOutcome

ActionResult = Literal["completed", Refusal]

_KEPT_SETTLED_RECEIPTS = 16


def result_of(outcome: ApplyOutcome) -> ActionResult:
    """How an Apply with this outcome ends, if the server has nothing to add."""
    if outcome.reason == "readOnly" or outcome.reason == "nonAtomic":
        return outcome.reason
    results: dict[str, ActionResult] = {
        "applied": "completed",
        "rejected": "stale",
        "unavailable": "mutationUnavailable",
        "indeterminate": "mutationIndeterminate",
    }
    return results[outcome.status]


@dataclass
class Action:
    kind: ActionKind
    command_id: str
    # An explanation's text so far, any number of times, and then `None`.
    updates: asyncio.Queue[str | None] = field(default_factory=asyncio.Queue)
    result: ActionResult | None = None
    outcome: ApplyOutcome | None = None

    def end(self, result: ActionResult) -> None:
        if self.result is None:
            self.result = result
            self.updates.put_nowait(None)


class Receipts:
    """An old receipt may be forgotten: its action has ended, so its request cannot run again."""

    def __init__(self) -> None:
        self._receipts: dict[str, CompleteApply] = {}
        self._owed: dict[str, str] = {}  # Each transaction's action.

    def get(self, transaction_id: str) -> CompleteApply | None:
        return self._receipts.get(transaction_id)

    def add(self, action_id: str, receipt: CompleteApply) -> None:
        self._receipts[receipt.transaction_id] = receipt
        self._owed[receipt.transaction_id] = action_id

    def settle(self, action_id: str) -> None:
        self._owed = {key: action for key, action in self._owed.items() if action != action_id}
        settled = [key for key in self._receipts if key not in self._owed]
        for key in settled[:-_KEPT_SETTLED_RECEIPTS]:
            del self._receipts[key]

    def owed(self) -> Iterator[CompleteApply]:
        return (self._receipts[key] for key in self._owed)
