"""A session: one conversation, and one numbered log of events."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, get_args

from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import Change
from moorage.core.errors import NotFoundError, StateError, UsageError
from moorage.core.events import Event
from moorage.core.images import MOST_IMAGES, checked_image
from moorage.core.model import Image
from moorage.core.records import OPEN_STATES, SessionInfo, new_id
from moorage.core.results import BashResult, Mode
from moorage.core.sandbox import OutputSink
from moorage.core.scope import WHOLE, Scope
from moorage.core.text import valid_text
from moorage.runtime.assembly import Runtime
from moorage.runtime.control import lifecycle, requests
from moorage.runtime.control.turn_handle import PAGE, Turn
from moorage.runtime.history.journal import net_changes
from moorage.runtime.policy.imported_sessions import SessionOutlook, trusted_session
from moorage.runtime.transaction.execution import Command
from moorage.runtime.transaction.jobs import JobInfo
from moorage.runtime.undoable import Undoable

if TYPE_CHECKING:
    from moorage.core.wrapping import Wiring
    from moorage.runtime.wrapping.program import WrappedProgram


def checked_mode(mode: Mode) -> Mode:
    if mode not in get_args(Mode):
        raise UsageError(f"There is no mode {mode!r}.", f"Choose from {', '.join(get_args(Mode))}.")
    return mode


class Session(Undoable):
    """Get one from a `Workspace`. `mode` and `model`, if given, override the stored ones."""

    def __init__(self, runtime: Runtime, id: str, mode: Mode | None, model: str | None) -> None:
        self.id = self._reach = id
        self._store = runtime.store
        self._router = runtime.router
        self._deployment = runtime.deployment
        self._models = runtime.models
        self._branches = runtime.branches
        self._runtime = runtime
        self._mode = mode
        self._model = model

    async def info(self) -> SessionInfo:
        info = await self._store.session(self.id)
        if info is None:
            raise NotFoundError(f"There is no session {self.id}.")
        return info

    async def outlook(self) -> SessionOutlook:
        """`info`, with the mode and the model that the next turn would have."""
        default = self._deployment.settings.mode
        info = await trusted_session(self._store, await self.info(), default)
        return replace(info, mode=self._mode or info.mode, model=self._model or info.model)

    async def choices(self) -> tuple[Mode, str | None]:
        """The mode and the model that the next turn would have. No model means the default."""
        outlook = await self.outlook()
        return outlook.mode, outlook.model

    async def model_name(self) -> str:
        return self._models.get((await self.choices())[1]).name

    async def configure(
        self,
        *,
        mode: Mode | None = None,
        model: str | None = None,
        title: str | None = None,
        archived: bool | None = None,
    ) -> None:
        """Store new values. An open turn keeps its model, and takes only a stricter mode."""
        if mode is not None:
            checked_mode(mode)
        if model is not None:
            self._models.get(model)
        update = events.SessionUpdated(mode, model, title and valid_text(title), archived)
        await self._router.submit(requests.Configure(self.id, update))
        self._mode = None if mode else self._mode
        self._model = None if model else self._model

    async def bash(
        self,
        command: str,
        *,
        timeout: float | None = None,
        on_output: OutputSink | None = None,
        scope: Scope = WHOLE,
        background: bool = False,
    ) -> BashResult:
        """Run one command as a turn of its own. `on_output` gets its raw output as it comes.

        `scope` narrows the session's own. With `background`, it goes on as one of `jobs()`.
        """
        turn = await self.start_bash(
            command, timeout=timeout, on_output=on_output, scope=scope, background=background
        )
        try:
            return await turn.result()
        except asyncio.CancelledError:
            turn.cancel()
            await turn.wait()
            raise

    async def start_bash(
        self,
        command: str,
        *,
        timeout: float | None = None,
        on_output: OutputSink | None = None,
        turn_id: str | None = None,
        scope: Scope = WHOLE,
        background: bool = False,
    ) -> Turn:
        """`bash`, without waiting for the result."""
        seconds = self._deployment.settings.limits.timeout if timeout is None else timeout
        given = Command(command, seconds, None, on_output, scope, background)
        mode, _ = await self.choices()
        request = requests.StartCommand(self.id, turn_id or new_id("t"), mode, given)
        return await self._router.start(request)

    def wrap(
        self,
        arguments: Sequence[str],
        *,
        profile: str | None = None,
        variables: Mapping[str, str | None] = {},
        wiring: "Wiring | None" = None,
    ) -> "AbstractAsyncContextManager[WrappedProgram]":
        """Run a program in the sandbox, with no time limit, and make turns of its changes.

        Its streams are pipes, unless `wiring` asks for a terminal. By default its name chooses the
        `profile`. If it still runs when the block ends, it is stopped.
        """
        from moorage.core.wrapping import Launch, Wiring

        async def find_mode() -> Mode:
            return (await self.choices())[0]

        if isinstance(arguments, str):
            raise UsageError("A program and its arguments are a list.", f"Write [{arguments!r}].")
        launch = Launch(tuple(arguments), variables, wiring or Wiring())
        return self._runtime.wrapping.start(self.id, find_mode, launch, profile)

    async def set_scope(self, scope: Scope) -> None:
        """Limit the session's later commands to a part of what the settings let them reach."""
        await self._router.submit(requests.SetScope(self.id, events.ScopeSet(scope)))

    async def jobs(self) -> list[JobInfo]:
        """The background jobs that this process, or the worker, has for it, oldest first."""
        return await self._router.submit(requests.ListJobs(self.id))

    async def stop_job(self, number: int) -> BashResult:
        """End a job, and return the result of the execution that carries its changes."""
        return await self._router.submit(requests.StopJob(self.id, number))

    async def stop_jobs(self) -> list[str]:
        """End them all, and return a sentence on what came of each that still ran."""
        return await self._runtime.stop_jobs(self.id)

    async def run(self, task: str, *, images: Sequence[bytes] = ()) -> AsyncIterator[Event]:
        """One agent turn, as its events, until it ends or waits for approval.

        A failure of the model is the event `turn.failed`, not an exception. Closing this iterator
        early, or cancelling the task that reads it, cancels the turn.
        """
        turn = await self.start(task, images=images)
        try:
            async for event in turn.events():
                yield event
        except (asyncio.CancelledError, GeneratorExit):
            turn.cancel()
            await turn.wait()
            raise

    async def start(
        self, task: str, *, turn_id: str | None = None, images: Sequence[bytes] = ()
    ) -> Turn:
        """Begin an agent turn that goes on by itself. A `turn_id` can be used only once.

        Each of `images` is the content of a PNG, JPEG, GIF or WebP file.
        """
        _check_message(task)
        mode, model = await self.choices()
        request = requests.StartAgent(
            self.id, turn_id or new_id("t"), mode, model, valid_text(task), _checked_images(images)
        )
        return await self._router.start(request)

    async def steer(self, message: str, *, images: Sequence[bytes] = ()) -> str | None:
        """Add a message to the open agent turn, if there is one, and return that turn's ID."""
        _check_message(message)
        request = requests.Steer(self.id, valid_text(message), _checked_images(images))
        return await self._router.submit(request)

    async def compact(self, focus: str = "") -> bool:
        """Have the model summarise the conversation, and return whether that made it shorter.

        `focus` says what the summary must keep. The log itself stays whole.
        """
        from moorage.runtime.agent.compaction import compact_all
        from moorage.runtime.log.conversation import Conversation

        if await lifecycle.open_agent_turn(self._store, self.id):
            raise StateError(
                "This session's last turn has not ended.", "Finish or cancel it first."
            )
        model = self._models.get((await self.choices())[1])
        conversation = Conversation(self.id, (await self.info()).context_from)
        await conversation.catch_up(self._store)
        window = self._deployment.settings.context_window or model.context_window
        compaction, usage = await compact_all(conversation, model, window, valid_text(focus))
        await self._router.submit(
            requests.Compact(self.id, events.UsageReported(usage, usage), compaction)
        )
        return compaction is not None

    async def resume(self) -> Turn:
        """Go on with a turn that a crash or a shutdown interrupted. No command is run again."""
        turn = await lifecycle.open_agent_turn(self._store, self.id)
        if turn is None or turn.state != "interrupted":
            raise StateError("This session has no interrupted turn.")
        return await self._router.start(requests.Resume(turn))

    async def cancel(self, turn: str | None = None) -> None:
        """Cancel `turn`, or else every turn that has not ended, and drop its pending changes."""
        for info in await self._store.turns(self.id, states=OPEN_STATES):
            if turn in (None, info.id):
                await self._router.submit(requests.Cancel(self.id, info.id))

    async def changes(self) -> list[Change]:
        """What its turns changed in all, less what was undone."""
        store = await self._branches.store_for(self.id)
        return net_changes(await store.journal(session=self.id))

    async def events(self, after: int = 0, *, follow: bool = False) -> AsyncIterator[Event]:
        """Each event past `after`, once and in order. With `follow`, new ones too, without end."""
        while True:
            page = await self.read_events(after, wait=follow)
            for event in page:
                yield event
            if not page:
                return
            after = page[-1].seq
            await asyncio.sleep(0)  # A long replay must not hold up everything else.

    async def read_events(
        self, after: int = 0, limit: int = PAGE, *, wait: bool = False
    ) -> list[Event]:
        """One page of the log. With `wait`, it is never empty."""
        store = self._store
        while True:
            if wait:
                await store.wait_for_events(self.id, after)
            if (page := await store.read_events(self.id, after, limit=limit)) or not wait:
                return page


def _checked_images(images: Sequence[bytes]) -> tuple[Image, ...]:
    if len(images) > MOST_IMAGES:
        raise UsageError(f"A message can have at most {MOST_IMAGES} images.", "Send fewer at once.")
    return tuple(map(checked_image, images))


def _check_message(text: str) -> None:
    if not text.strip():
        raise UsageError("The message is empty.", "Say what should be done.")
