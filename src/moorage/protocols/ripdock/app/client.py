"""The App, as a program uses it."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from moorage.core.errors import NotFoundError, StateError, UsageError
from moorage.core.text import inert_line, listed
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.app import files
from moorage.protocols.ripdock.app.connection import Connection
from moorage.protocols.ripdock.app.explanations import explained
from moorage.protocols.ripdock.app.link import Link
from moorage.protocols.ripdock.app.profile import Profiles
from moorage.protocols.ripdock.app.state import AppState, Conversation
from moorage.protocols.ripdock.app.updates import Completed, Connectivity, Failed, Update
from moorage.protocols.ripdock.errors import RipDockError


class App:
    """A connection to a paired Runtime, for `async with`. It comes back by itself after a loss.

    Files that the agent offers are saved in `downloads`, or declined if there is none. `tolerant`
    accepts members that RipDock v1 does not define. `agent` defaults to the Runtime's first.
    """

    def __init__(
        self,
        profiles: Profiles,
        name: str | None = None,
        *,
        agent: str | None = None,
        downloads: Path | None = None,
        tolerant: bool = False,
    ) -> None:
        profile = profiles.get(name)
        self._agent = agent
        self._state = AppState(profile.runtime.runtime_id)
        link = Link(profiles, profile, self._state, tolerant)
        self._connection = Connection(link, self._state, downloads)

    async def __aenter__(self) -> Self:
        try:
            await self._connection.start()
        except BaseException:
            await self._connection.stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.stop()

    @property
    def is_connected(self) -> bool:
        return self._connection.is_ready

    @property
    def agents(self) -> tuple[m.Agent, ...]:
        return self._state.agents or ()

    @property
    def agent(self) -> m.Agent:
        for agent in sorted(self.agents, key=lambda agent: agent.sort_order or 0):
            if self._agent in (None, agent.agent_id, agent.display_name):
                return agent
        names = listed([agent.agent_id for agent in self.agents]) or "none"
        raise NotFoundError("The Runtime has no such agent.", f"It has {names}.")

    @property
    def commands(self) -> tuple[m.SlashCommand, ...]:
        return self._state.commands

    @property
    def settings(self) -> tuple[m.Setting, ...]:
        """The agent's, and then the Runtime's."""
        return (*(self.agent.settings or ()), *self._state.settings)

    def messages(self, conversation: str) -> list[tuple[m.Role, str]]:
        """Those that this App has seen or synced, oldest first."""
        known = self._state.conversations.get(conversation)
        return [(entry.role, entry.text) for entry in known.entries] if known else []

    @contextmanager
    def updates(self) -> Iterator[AsyncIterator[Update]]:
        """Everything that happens within the block. It raises if the session ends for good."""
        with self._connection.listening() as queue:
            yield self._drain(queue)

    async def ask(
        self, conversation: str, text: str, file: Path | None = None
    ) -> AsyncIterator[Update]:
        """Send a message, and give the updates of its answer, ending with `Completed`."""
        with self._connection.listening() as queue:
            await self.send(conversation, text, file)
            async for update in self._drain(queue):
                if getattr(update, "conversation", None) not in (None, conversation):
                    continue
                if isinstance(update, Failed) and "transfer" not in update.error.reason:
                    raise update.error
                if isinstance(update, Completed):
                    await asyncio.gather(*self._connection.fetching)
                    while not queue.empty():
                        yield queue.get_nowait()
                    yield update
                    return
                yield update

    async def send(self, conversation: str, text: str, file: Path | None = None) -> None:
        """Also during an answer. A message is never sent twice. `file` is a JPEG, PNG or PDF."""
        if not text.strip():
            raise UsageError("The message is empty.")
        route = self._route(self._conversation(conversation))
        cited = (await self._upload(conversation, file),) if file else None
        message = m.MessageCreate(*route, conversation, secrets.token_hex(12), text, cited)
        await self._connection.send(message)
        self._state.sent(message)

    async def cancel(self, conversation: str) -> None:
        """Stop the answer that is under way."""
        known = self._conversation(conversation)
        entry = known.unfinished
        await self._connection.send(m.MessageCancel(conversation, entry.id if entry else "pending"))
        self._state.cancelled = conversation

    async def create(self) -> str:
        """A new conversation's ID."""
        key = secrets.token_hex(12)
        answer = await self._connection.request(
            m.ConversationCreate(*self._route(), key),
            lambda e: isinstance(e, m.ConversationCreated) and e.client_message_id == key,
        )
        assert isinstance(answer, m.ConversationCreated)
        return answer.conversation_id

    async def conversations(self) -> list[m.Summary]:
        """Most recent first."""
        answer = await self._request(m.ConversationList(*self._route()), m.ConversationListed)
        distinct: dict[str, m.Summary] = {}
        for summary in answer.conversations:
            distinct.setdefault(summary.conversation_id, summary)
        return [each for id, each in distinct.items() if id not in self._state.deleted]

    async def sync(self, conversation: str) -> list[tuple[m.Role, str]]:
        """Fetch what is new, and give all of `messages`. An unknown conversation has none."""
        try:
            if conversation not in self._state.deleted:
                await self._connection.sync(self._conversation(conversation))
        except RipDockError as error:
            if error.reason != "conversation.not_found":
                raise
        return self.messages(conversation)

    async def generate_title(self, conversation: str) -> str:
        said = [(role, text.strip()[:4000]) for role, text in self.messages(conversation)]
        sources = tuple(m.TitleSource(role, text) for role, text in said if text)[:12]
        if not sources:
            raise StateError("An empty conversation has no title.")
        route = self._route(self._conversation(conversation))
        request = m.TitleGenerate(*route, conversation, sources)
        return str((await self._request(request, m.TitleGenerated)).title)

    async def delete(
        self, conversation: str, options: Mapping[str, dict[str, Any]] | None = None
    ) -> m.DeleteBlocked | None:
        """`None` once it is gone. Otherwise the Runtime wants `options` of its own first."""
        route = self._route(self._conversation(conversation))
        request = m.ConversationDelete(*route, conversation, dict(options) if options else None)
        answer = await self._request(request, m.ConversationDeleted, m.DeleteBlocked)
        return answer if isinstance(answer, m.DeleteBlocked) else None

    async def configure(
        self, values: Mapping[str, m.SettingValue] | None = None, actions: Sequence[str] = ()
    ) -> None:
        """Change `settings`, either the agent's or the Runtime's."""
        runtime, agent = self._route()
        change: dict[str, Any] = {
            "settings": dict(values or {}) or None,
            "actions": tuple(actions) or None,
        }
        if not (values or actions):
            return
        for update, offered in (
            (
                m.AgentSettingsUpdate(runtime_id=runtime, agent_id=agent, **change),
                self.agent.settings,
            ),
            (m.RuntimeSettingsUpdate(runtime_id=runtime, **change), self._state.settings),
        ):
            if update.fits(offered or ()):
                await self._connection.send(update)
                await self.ping()  # There is no receipt, but a refusal would come before the pong.
                return
        names = inert_line(", ".join([*(values or ()), *actions]))
        raise UsageError(f"The Runtime does not offer that for {names}.")

    async def ping(self) -> None:
        await self._request(m.Ping(), m.Pong)

    def _conversation(self, id: str) -> Conversation:
        if id in self._state.deleted:
            raise explained("conversation.not_found")
        return self._state.conversation(id, self.agent.agent_id)

    def _route(self, conversation: Conversation | None = None) -> tuple[str, str]:
        known = conversation.agent if conversation else ""
        return self._state.runtime_id, known or self.agent.agent_id

    async def _request(self, request: m.Message, *kinds: type[m.Message]) -> Any:
        about = getattr(request, "conversation_id", None)
        return await self._connection.request(
            request, lambda e: isinstance(e, kinds) and getattr(e, "conversation_id", None) == about
        )

    async def _upload(self, conversation: str, path: Path) -> str:
        wish, content = files.load(path)
        request = m.TransferRequest(conversation, wish)
        answer = await self._request(request, m.TransferReady, m.TransferFailed)
        if isinstance(answer, m.TransferFailed):
            raise explained(answer.payload.code)
        await files.upload(self._connection.link.transport, answer, content)
        return str(answer.payload.transfer_id)

    async def _drain(self, queue: asyncio.Queue[Update]) -> AsyncIterator[Update]:
        while not (queue.empty() and self._connection.failure):
            update = await queue.get()
            if not (isinstance(update, Connectivity) and self._connection.failure):
                yield update
        raise self._connection.failure
