"""A wrapped program's requests, such as for a new host. It has no running turn to wait in."""

from collections.abc import Awaitable, Callable

from moorage.core import events
from moorage.core.errors import StateError
from moorage.core.events import ApprovalDecided, ApprovalKind, Concern, ConnectorRequest
from moorage.core.records import new_id
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.log.recovery import halt
from moorage.runtime.policy.live_approvals import Questions

_MOST_REQUESTS = 64


class LaterQuestions(Questions):
    """Each is refused for now, and waits as a turn of its own. A host is asked about only once."""

    def __init__(self, name: str, new_recorder: Callable[[], Awaitable[Recorder]]) -> None:
        self._name = name
        self._new_recorder = new_recorder
        self._asked: set[tuple[str, str | None]] = set()
        self._for_hosts: dict[str, Recorder] = {}

    @property
    def execution(self) -> str:
        raise StateError("A wrapped program's writes need approval, which trust mode leaves out.")

    async def ask(
        self,
        kind: ApprovalKind,
        subject: str,
        concern: Concern,
        request: ConnectorRequest | None = None,
    ) -> ApprovalDecided | None:
        if (key := (subject, request.text if request else None)) in self._asked:
            return None
        if len(self._asked) >= _MOST_REQUESTS:
            raise StateError(f"This program has already made {_MOST_REQUESTS} requests.")
        self._asked.add(key)
        recorder, execution, approval = await self._new_recorder(), new_id("x"), new_id("a")
        await recorder.record(
            events.TurnStarted("checkpoint", f"{self._name} asks for {subject}", recorder.mode),
            events.CommandStarted(execution, self._name),
            events.ApprovalRequested(
                approval, kind, execution, self._name, (concern,), subject, request
            ),
            events.CommandFinished(execution, "exited", 0, "unchanged"),
            events.TurnWaiting(approval),
        )
        if kind == "host":
            self._for_hosts[subject] = recorder
        return None

    async def withdraw(self) -> list[str]:
        """Once the program has ended, it has no use for a host. Return those that still waited."""
        withdrawn = []
        for host, recorder in self._for_hosts.items():
            async with recorder.lease.held():
                if (turn := await recorder.store.turn(recorder.turn)) and turn.state == "waiting":
                    await halt(recorder.store, turn.id, events.TurnCancelled())
                    withdrawn.append(host)
        return withdrawn
