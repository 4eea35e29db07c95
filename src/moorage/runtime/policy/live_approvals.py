"""Approvals that arise while a command runs, such as for a new host.

Each is stored at once. If someone attends the session, the command waits for their answer. If not,
or if it ends first, its turn waits instead. The command is not resumed or run again.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from moorage.core.errors import StateError
from moorage.core.events import (
    ApprovalDecided,
    ApprovalKind,
    ApprovalRequested,
    Concern,
    ConnectorRequest,
    EventData,
)
from moorage.core.records import new_id
from moorage.core.tasks import shielded
from moorage.runtime.log.recorder import Recorder

_MOST_UNDECIDED = 8


class ApprovalBroker:
    """Hands a person's answers to the running commands that wait for them."""

    def __init__(self) -> None:
        self.listening: dict[str, Questions] = {}
        self.arriving: set[str] = set()
        """Requests that a reader may already have seen, though their recorder has not."""
        self._attendants: Counter[str | None] = Counter()

    @contextmanager
    def attended(self, session: str | None) -> Iterator[None]:
        self._attendants[session] += 1
        try:
            yield
        finally:
            self._attendants -= Counter([session])

    async def is_attended(self, session: str) -> bool:
        return session in self._attendants or None in self._attendants

    async def answer(self, decision: ApprovalDecided) -> bool:
        """Pass a decision to the command that waits for it, if one does."""
        if questions := self.listening.pop(decision.id, None):
            await questions.answer(decision)
        return questions is not None


class Questions:
    """Those of one command. Close them before its end is stored."""

    def __init__(self, broker: ApprovalBroker, recorder: Recorder) -> None:
        self._broker = broker
        self._recorder = recorder
        self._answers: dict[str, asyncio.Future[ApprovalDecided]] = {}
        self._by_subject: dict[tuple[ApprovalKind, str], str] = {}
        self._storing: list[asyncio.Task[object]] = []

    @property
    def execution(self) -> str:
        assert self._recorder.progress.execution is not None
        return self._recorder.progress.execution.started.execution

    async def ask(
        self,
        kind: ApprovalKind,
        subject: str,
        concern: Concern,
        request: ConnectorRequest | None = None,
    ) -> ApprovalDecided | None:
        """The decision, or `None` if it is left for later. A subject is asked about only once.

        A `request` is stored only once too, but a live answer is for one asker alone.
        """
        is_attended = await self._broker.is_attended(self._recorder.session)
        key = (kind, f"{subject}\n{request.text}" if request else subject)
        if request and self._by_subject.get(key) in self._answers:
            key = (kind, new_id("again"))
        if key not in self._by_subject:
            await self._request(key, subject, concern, request, is_attended)
        answer = self._answers.get(self._by_subject[key])
        return await shielded(answer) if answer else None

    async def answer(self, decision: ApprovalDecided) -> None:
        await self.record(decision)
        self._answers[decision.id].set_result(decision)

    async def record(self, payload: EventData) -> None:
        await shielded(self._store(payload))

    async def close(self) -> None:
        for name in self._answers:
            self._broker.listening.pop(name, None)
        await asyncio.gather(*self._storing)

    async def _request(
        self,
        key: tuple[ApprovalKind, str],
        subject: str,
        concern: Concern,
        request: ConnectorRequest | None,
        is_attended: bool,
    ) -> None:
        decided = sum(answer.done() for answer in self._answers.values())
        if len(self._by_subject) - decided >= _MOST_UNDECIDED:
            raise StateError(f"This command already has {_MOST_UNDECIDED} requests waiting.")
        assert self._recorder.progress.execution is not None
        started = self._recorder.progress.execution.started
        self._by_subject[key] = name = new_id("a")
        if is_attended:
            self._answers[name] = asyncio.get_running_loop().create_future()
            self._broker.listening[name] = self
        execution, command = started.execution, started.command
        asked = ApprovalRequested(name, key[0], execution, command, (concern,), subject, request)
        self._broker.arriving.add(name)
        storing = self._store(asked)
        storing.add_done_callback(lambda _: self._broker.arriving.discard(name))
        await shielded(storing)

    def _store(self, payload: EventData) -> asyncio.Task[object]:
        # The asker is cancelled when its command ends, and the recorder must not miss the event.
        self._storing.append(asyncio.create_task(self._recorder.record(payload)))
        return self._storing[-1]
