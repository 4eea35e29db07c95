"""A wrapped program while it runs: its streams, its turns, and when checkpoints are taken."""

import asyncio
import io
import os
import signal
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, NamedTuple, TypeVar

from moorage.core.errors import MoorageError, StateError
from moorage.core.results import BashResult, Mode
from moorage.core.tasks import shielded
from moorage.core.text import valid_text
from moorage.core.wrapping import Process
from moorage.runtime.wrapping.checkpoints import Checkpoints

T = TypeVar("T")

_TICK = 0.25
_GATHERING = 0.02
_QUIET = 1.0
"""A burst of changes is over after this many seconds with none, or at the latest after the next."""
_LONGEST_BURST = 10.0
_SECONDS_TO_END = 5.0
_LONGEST_PROMPT = 4000


class Streams(NamedTuple):
    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader


class WrappedProgram:
    """Get one from `Session.wrap`.

    Between `begin_turn` and `end_turn`, its changes gather into one checkpoint. At other times each
    burst of changes is one. `pipes` has, by each stream's number, the other end of its pipe.
    """

    def __init__(
        self,
        process: Process,
        checkpoints: Checkpoints,
        find_mode: Callable[[], Awaitable[Mode]],
        branch_number: Callable[[], Awaitable[int]],
    ) -> None:
        self.pipes = {**process.pipes}
        self.terminal = process.terminal
        """The master side of its pseudo-terminal, if it has one."""
        self.notes: tuple[str, ...] = ()
        """Once it has ended, what the user should know, such as why Moorage ended it."""
        self._process = process
        self._view = process.view
        self._checkpoints = checkpoints
        self._find_mode = find_mode
        self._branch_number = branch_number
        self._followed_number = 0
        self._is_in_turn = self._has_ended = False
        self._rests_until = 0.0
        self._lock = asyncio.Lock()
        self._transports: list[asyncio.BaseTransport] = []
        self._running = asyncio.create_task(self._run())

    async def streams(self, limit: int = 1 << 26) -> Streams:
        """Take over its three `pipes`. Read both outputs, or it blocks when one fills up.

        `limit` is the longest line that the readers' `readline` accepts.
        """
        if len(self.pipes) < len(Streams._fields):
            raise StateError("The program's streams are not three pipes, or have been taken.")
        loop, pipes, self.pipes = asyncio.get_running_loop(), self.pipes, {}
        stdout, stderr = readers = asyncio.StreamReader(limit), asyncio.StreamReader(limit)
        for number, reader in enumerate(readers, start=1):
            protocol = partial(asyncio.StreamReaderProtocol, reader)
            self._transports.append(
                (await loop.connect_read_pipe(protocol, io.FileIO(pipes[number])))[0]
            )
        protocol = partial(asyncio.StreamReaderProtocol, asyncio.StreamReader())
        transport, writing = await loop.connect_write_pipe(protocol, io.FileIO(pipes[0], "w"))
        self._transports.append(transport)
        return Streams(asyncio.StreamWriter(transport, writing, None, loop), stdout, stderr)

    async def begin_turn(self, prompt: str = "") -> None:
        """Checkpoint what came before, and show the program every undo and edit so far."""

        async def begin() -> None:
            await self._take()
            self._is_in_turn = True
            self._checkpoints.set_prompt(valid_text(prompt.strip()[:_LONGEST_PROMPT]))
            await self._follow()

        await self._alone(begin())

    async def end_turn(self) -> BashResult | None:
        """Take a checkpoint. Its result is like a command's, or `None` if nothing has changed."""

        async def end() -> BashResult | None:
            self._is_in_turn = False
            result = await self._take()
            self._checkpoints.set_prompt(None)
            await self._follow()
            return result

        return await self._alone(end())

    async def end_burst(self) -> None:
        """Take at once the checkpoint that is coming, unless a turn is under way."""
        if not self._is_in_turn:
            await self._alone(self._take())

    async def catch_up(self) -> None:
        """Return once it sees every undo, decision and edit so far, as it soon would anyway."""
        await self._alone(self._follow())

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    async def suspended(self) -> None:
        """Return when it next stops itself, as on Ctrl-Z. SIGCONT lets it go on."""
        await self._process.suspended()

    async def wait(self) -> int:
        """Until it has ended and its last checkpoint is taken. After signal N, give 128 + N."""
        return await shielded(self._running)

    def terminate(self, number: int = signal.SIGTERM) -> None:
        """Send a signal, and kill it if it has not ended a few seconds later."""
        for each in (number, signal.SIGCONT):
            self.send_signal(each)
        killing = asyncio.get_running_loop().call_later(_SECONDS_TO_END, self._process.kill)
        self._running.add_done_callback(lambda _: killing.cancel())

    async def aclose(self) -> None:
        """`terminate` and `wait`, and close what is left of its streams."""
        try:
            self.terminate()
            await self.wait()
        finally:
            for transport in self._transports:
                transport.close()
            while self.pipes:
                os.close(self.pipes.popitem()[1])

    async def _alone(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Once begun, it ends even if the caller is cancelled. After the end it is not done."""

        async def locked() -> T | None:
            async with self._lock:
                return work.close() if self._has_ended else await work

        return await shielded(locked())

    async def _run(self) -> int:
        watching, is_saved = asyncio.create_task(self._watch()), False
        try:
            try:
                code, self.notes = await self._process.wait()
            finally:
                watching.cancel()
                await asyncio.wait([watching])
            async with self._lock:
                self._has_ended = True
                await self._view.look(everywhere=True)
                await self._checkpoints.take(await self._find_mode(), code=code, notes=self.notes)
            is_saved = True
            return code
        finally:
            self._view.close(is_saved=is_saved)

    async def _watch(self) -> None:
        while True:
            await self._view.wait(_TICK)
            began = time.monotonic()
            try:
                await self._alone(self._do_what_is_due())
            except (MoorageError, OSError):
                # The view still has the work. The last checkpoint reports a failure that lasts.
                await asyncio.sleep(_LONGEST_BURST)
            await asyncio.sleep(min(max(_GATHERING, time.monotonic() - began), _TICK))

    async def _do_what_is_due(self) -> None:
        await self._view.look()
        if self._checkpoints.is_unfinished:
            await self._take()
        elif times := self._view.changed_at:
            due = max(min(times[0] + _LONGEST_BURST, times[1] + _QUIET), self._rests_until)
            if self._view.is_wanted or (time.monotonic() >= due and not self._is_in_turn):
                await self._take()
        has_moved = await self._branch_number() != self._followed_number
        if self._view.is_behind or has_moved or await self._checkpoints.is_decided():
            await self._follow()

    async def _take(self) -> BashResult | None:
        """In read-only mode the changes stay in the view, and are discarded at its end."""
        await self._view.look(everywhere=self._view.is_deaf)
        has_work = self._view.changed_at or self._checkpoints.is_unfinished
        if not has_work or (mode := await self._find_mode()) == "read-only":
            return None
        began, number = time.monotonic(), await self._branch_number()
        result = await self._checkpoints.take(mode)
        if self._checkpoints.label.waiting:  # The next one stores all of this again.
            self._rests_until = began + 20 * (time.monotonic() - began)
        if number == self._followed_number and await self._branch_number() == number + 1 and result:
            self._followed_number += 1
        return result

    async def _follow(self) -> None:
        """A branch's layer is only written on demand, so its changes are learned from its log."""
        number = await self._branch_number()
        await self._checkpoints.follow(
            everywhere=number != self._followed_number or self._view.is_deaf
        )
        self._followed_number = number
