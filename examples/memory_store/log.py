"""Events and the records that summarise them."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from moorage.core import records
from moorage.core.events import (
    PROTOCOL_VERSION,
    ApprovalDecided,
    ApprovalRequested,
    Event,
    EventData,
)


class Log:
    """Each dictionary is in order of creation, oldest first."""

    def __init__(self) -> None:
        self.events: dict[str, list[Event]] = {}
        self.sessions: dict[str, records.SessionInfo] = {}
        self.turns: dict[str, records.TurnInfo] = {}
        self.approvals: dict[str, Event] = {}
        self.grown = asyncio.Event()

    def append(self, session: str, turn: str | None, payloads: Sequence[EventData]) -> list[Event]:
        record = self.sessions.get(session)
        turns: dict[str, records.TurnInfo] = {}
        events = []
        for seq, data in enumerate(payloads, record.last_seq + 1 if record else 1):
            at = records.timestamp()
            event = Event(PROTOCOL_VERSION, seq, session, turn, data.type, at, data)
            record = replace(records.session_after(record, event), last_seq=seq, updated_at=at)
            if id := records.turn_of(event):
                turns[id] = records.turn_after(turns.get(id, self.turns.get(id)), event)
            events.append(event)

        # Nothing is kept until every event has proved legal (WF-2, WF-7).
        if record:
            self.sessions[session] = record
        self.turns.update(turns)
        self.events.setdefault(session, []).extend(events)
        for event in events:
            if isinstance(event.data, ApprovalRequested):
                self.approvals[event.data.id] = event
            elif isinstance(event.data, ApprovalDecided):
                self.approvals.pop(event.data.id, None)
        self.grown.set()
        self.grown = asyncio.Event()
        return events
