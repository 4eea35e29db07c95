"""An App's life with one Runtime: staying attached, pairing answers with questions, reporting."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import aclosing, contextmanager, suppress
from pathlib import Path
from typing import Any, get_args

from moorage.core.errors import MoorageError
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.app import files
from moorage.protocols.ripdock.app.explanations import UnreachableError, explained
from moorage.protocols.ripdock.app.link import Link, backoff
from moorage.protocols.ripdock.app.state import AppState, Conversation
from moorage.protocols.ripdock.app.transport import PATIENCE
from moorage.protocols.ripdock.app.updates import Connectivity, Failed, FileSaved, Update
from moorage.protocols.ripdock.errors import ArtifactCode, RipDockError
from moorage.protocols.ripdock.messages.chat import BlockType

_GREETING_SECONDS = 10
_STABLE_SECONDS = 10  # A connection that ends sooner counts as a failure, and the pauses grow.


def _abilities(saves_files: bool) -> m.AppCapabilities:
    transfers = (
        "generated_artifacts",
        "runtime_transfers",
        "artifact_http_downloads",
        "artifact_ack",
    )
    features = m.Features(
        streaming=True,
        semantic_blocks=True,
        attachments=True,
        tool_cards=True,
        inline_images=False,
        html=False,
        **dict.fromkeys(transfers, saves_files),
    )
    rendering = m.ContentRendering(
        **dict.fromkeys(m.ContentRendering.__struct_fields__, True) | {"external_links": False}
    )
    rich_text = m.RichText(**dict.fromkeys(m.RichText.__struct_fields__, True))
    drawn = m.ClientCapabilities(rendering, rich_text)
    return m.AppCapabilities(m.Abilities(get_args(BlockType), features, drawn))


class Connection:
    def __init__(self, link: Link, state: AppState, downloads: Path | None) -> None:
        self.link = link
        self.state = state
        self.failure: MoorageError | None = None
        self.is_ready = False
        self.fetching: set[asyncio.Task[None]] = set()
        self._downloads = downloads
        self._saved: set[str] = set()
        self._settled = asyncio.Event()  # Ready, or failed for good.
        self._greeted = asyncio.Event()
        self._asking = asyncio.Lock()
        self._expected: Callable[[m.Message], bool] | None = None
        self._answer: asyncio.Future[m.Message] | None = None
        self._listeners: list[asyncio.Queue[Update]] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._quiet_until, self._throttles = 0.0, 0

    async def start(self) -> None:
        """The first attempt must succeed. Later losses are mended in the background."""
        await self.link.attach()
        self._spawn(self._stay_attached())
        await self._ready()

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.link.close()
        self._give_up(RipDockError("session.resume_required", "The App has been closed."))

    @contextmanager
    def listening(self) -> Iterator[asyncio.Queue[Update]]:
        self._listeners.append(queue := asyncio.Queue[Update]())
        try:
            yield queue
        finally:
            self._listeners.remove(queue)

    def report(self, *updates: Update) -> None:
        for queue in self._listeners:
            for update in updates:
                queue.put_nowait(update)

    async def send(self, message: m.Message) -> None:
        await self._ready()
        await self.link.send(message)

    async def request(
        self, message: m.Message, is_answer: Callable[[m.Message], bool]
    ) -> m.Message:
        """One at a time, since an error does not say which request it is about."""
        about = (None, getattr(message, "conversation_id", None))
        async with self._asking:
            await self._ready()
            self._answer = asyncio.get_running_loop().create_future()
            self._expected = lambda e: (
                e.conversation_id in about if isinstance(e, m.Error) else is_answer(e)
            )
            try:
                async with asyncio.timeout(PATIENCE):
                    await self.link.send(message)
                    answer = await self._answer
            except TimeoutError:
                raise UnreachableError("The Runtime did not answer.") from None
            finally:
                self._expected = self._answer = None
        if isinstance(answer, m.Error):
            raise explained(answer.code, answer.connection_security_error)
        return answer

    async def sync(self, conversation: Conversation) -> None:
        """An answer may hold only the oldest part, so ask until the cursor stands still."""
        # A conversation that was first seen in a stream has named no agent.
        agent = conversation.agent or next((a.agent_id for a in self.state.agents or ()), "")
        route, id, cursor = (self.state.runtime_id, agent), conversation.id, None
        while cursor != conversation.cursor:
            cursor = conversation.cursor
            answer = await self.request(
                m.ConversationSync(*route, id, cursor),
                lambda e: isinstance(e, m.ConversationSynced) and e.conversation_id == id,
            )
            if not (isinstance(answer, m.ConversationSynced) and answer.messages):
                break

    async def _ready(self) -> None:
        await asyncio.sleep(self._quiet_until - time.monotonic())
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await self._settled.wait()
        if not self.is_ready:
            raise self.failure or UnreachableError("The Runtime cannot be reached.")

    async def _stay_attached(self) -> None:
        failures, is_attached = 0, True
        try:
            while True:
                with suppress(UnreachableError):
                    if not is_attached:
                        await self.link.attach()
                    began = time.monotonic()
                    await self._serve()
                    failures *= time.monotonic() - began < _STABLE_SECONDS
                await asyncio.sleep(backoff(failures))
                failures, is_attached = failures + 1, False
        except MoorageError as error:
            self._give_up(error)
            await self.link.close()

    async def _serve(self) -> None:
        self._greeted.clear()
        await self.link.send(_abilities(self._downloads is not None))
        opening = self._spawn(self._open())
        try:
            async with aclosing(self.link.events()) as events:
                async for event in events:
                    await self._take(event)
        finally:
            opening.cancel()
            self.is_ready = False
            self._settled.clear()
            self.state.disconnected()
            if self._answer and not self._answer.done():
                self._answer.set_exception(UnreachableError("The connection was lost."))
            self.report(Connectivity(False))

    async def _open(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_GREETING_SECONDS):
                await self._greeted.wait()
        known = [each for each in self.state.conversations.values() if each.entries]
        self.is_ready = True
        self._settled.set()
        self.report(Connectivity(True))
        for conversation in known:
            await self._catch_up(conversation)

    async def _catch_up(self, conversation: Conversation) -> None:
        try:
            await self.sync(conversation)
        except UnreachableError:
            return  # The next connection does it.
        except RipDockError:
            self.report(*conversation.settle(was_synced=False))
        else:
            self.report(*conversation.settle(was_synced=True))

    async def _take(self, event: m.Message) -> None:
        is_answer = bool(self._expected and self._expected(event))
        if is_answer and self._answer:
            self._expected = None
            if not self._answer.done():
                self._answer.set_result(event)
        if not (is_answer and isinstance(event, m.Error)):
            self.report(*self.state.receive(event))
        match event:
            case m.RuntimeAgents() | m.RuntimeCapabilities(agents=False):
                self._greeted.set()
            case m.Error(code="runtime.rate_limited"):
                self._throttles += 1
                self._quiet_until = time.monotonic() + backoff(self._throttles + 1)
            case m.Error(code="session.resume_required" | "agent.unavailable"):
                self.is_ready, self.state.agents = False, None
                self._settled.clear()
                await self.link.close()  # Only a new greeting is sure to bring the agents afresh.
            case m.MessageCompleted():
                self._throttles = 0
                known = self.state.conversations.get(
                    event.conversation_id or self.state.latest or ""
                )
                if known and known.has_gap:
                    self._spawn(self._catch_up(known))
            case m.ArtifactOffered():
                self.fetching.add(task := self._spawn(self._fetch(event)))
                task.add_done_callback(self.fetching.discard)
            case m.ArtifactFailed():
                self.report(Failed(event.conversation_id, explained(event.payload.code)))

    async def _fetch(self, offer: m.ArtifactOffered) -> None:
        file, where = offer.payload, (offer.conversation_id, offer.message_id)
        ids = (file.transfer_id, file.artifact_id)
        answer: m.Message = m.ArtifactReceived(m.Receipt(*ids, file.size_bytes, file.sha256))
        try:
            if self._downloads is None:
                raise RipDockError("runtime.transfer.failed", "This App saves no files.")
            if file.artifact_id not in self._saved:
                path = await files.download(self.link.transport, file, self._downloads)
                self._saved.add(file.artifact_id)
                self.report(FileSaved(*where, path))
        except RipDockError as error:
            code: ArtifactCode = "runtime.transfer.failed"
            if error.reason == "runtime.transfer.size_mismatch":
                code = error.reason
            self.report(Failed(offer.conversation_id, RipDockError(code, error.cause)))
            answer = m.ArtifactFailed(m.ArtifactFailure(*ids, code, "The file was not saved."))
        with suppress(RipDockError):
            await self.link.send(answer)

    def _give_up(self, error: MoorageError) -> None:
        self.is_ready = False
        self._settled.set()
        if self.failure is None:
            self.failure = error
            self.report(Connectivity(False))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task
