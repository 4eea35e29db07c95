"""An App's main socket, from its first frame to its last."""

import asyncio
import secrets
import time
from contextlib import suppress

from moorage.core.errors import MoorageError
from moorage.core.text import inert
from moorage.gateways.ripdock import greeting
from moorage.gateways.ripdock.channel import Channel
from moorage.gateways.ripdock.conversations import Conversations
from moorage.gateways.ripdock.hub import Hub, Link, expiry, log
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.admission import admit
from moorage.protocols.ripdock.codec import envelope
from moorage.protocols.ripdock.errors import (
    NORMAL,
    POLICY_VIOLATION,
    REPLACED,
    RipDockError,
    invalid,
)

_RESUME_WITHIN = 30
_FRAMES_BEFORE_RESUME = 200


async def serve_app(hub: Hub, channel: Channel, url: str) -> None:
    await channel.send(greeting.POLICY)
    link = None
    with suppress(TimeoutError):
        async with asyncio.timeout(_RESUME_WITHIN):
            link = await _resumed(hub, channel, url)
    if link is None:
        return channel.close(POLICY_VIOLATION)
    if older := hub.links.get(link.device.id):
        older.channel.close(NORMAL, REPLACED)
    hub.links[link.device.id] = link
    try:
        await _Connection(link).serve()
    finally:
        await link.end()


async def unprivileged(channel: Channel) -> m.SessionResume | m.AppIntroduction | None:
    """Answer a stranger's frames until one says who it is, or there have been too many."""
    for _ in range(_FRAMES_BEFORE_RESUME):
        if (frame := await channel.receive()) is None:
            break
        try:
            message = admit(envelope(frame), None)
        except RipDockError as error:
            await channel.refuse(error)
            continue
        if isinstance(message, m.SessionResume | m.AppIntroduction):
            return message
        if isinstance(message, m.Ping):
            await channel.send(m.Pong())
    return None


async def _resumed(hub: Hub, channel: Channel, url: str) -> Link | None:
    while isinstance(resume := await unprivileged(channel), m.AppIntroduction):
        pass
    if resume is None:
        return None
    try:
        device = await hub.registry.resume(resume, hub.base_path + routes.APP, secrets.token_hex(8))
    except RipDockError as error:
        if error.security != "sessionExpired":
            raise
        channel.close(POLICY_VIOLATION, last=expiry(resume.session_id[:512], error))
        return None
    return Link(hub, channel, device, url)


class _Connection:
    """Frames are acted on one at a time, in order."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._hub = link.hub
        self._send = link.channel.send
        self._conversations = Conversations(link)

    async def serve(self) -> None:
        hub, device = self._hub, self._link.device
        scopes, recent = m.Authorization(device.scopes), device.conversations or None
        resumed = m.SessionResumed(
            device.session_id, device.identity.device_id, hub.runtime_id, recent, payload=scopes
        )
        await self._send(resumed, *greeting.greeting(hub, device))
        await self._conversations.rejoin()
        while (frame := await self._link.channel.receive()) is not None:
            if await self._link.is_current():
                await self._take(frame)
            await asyncio.sleep(0)  # A burst from one Device must not hold up the others.

    async def _take(self, frame: str | bytes) -> None:
        link, about = self._link, None
        try:
            rate = (await self._hub.registry.limits()).frames
            is_allowed = self._hub.throttle.allows(link.device.id, rate, time.monotonic())
            if not is_allowed:
                await asyncio.sleep(0.01)
            members = envelope(frame)
            about = members.get("conversation_id")
            if not is_allowed and members["type"] != m.Error.type:
                raise RipDockError("runtime.rate_limited", "Too many messages.")
            if message := admit(members, link.device.scopes):
                self._check_route(message)
                await self._act(message)
        except RipDockError as error:
            await link.channel.refuse(error, about)
        except Exception as error:
            if isinstance(error, MoorageError):
                log.warning("Could not do what a Device asked: %s", inert(str(error)))
            else:
                log.exception("Could not do what a Device asked")
            failure = RipDockError("runtime.unavailable", "That failed; the server's log says why.")
            await link.channel.refuse(failure, about)

    def _check_route(self, message: m.Message) -> None:
        if isinstance(message, m.Routed | m.SettingsUpdate):
            if message.runtime_id != self._hub.runtime_id:
                raise RipDockError("message.runtime_mismatch", "That is another Runtime's ID.")
            if getattr(message, "agent_id", None) not in (None, self._hub.workspace.id):
                raise RipDockError("agent.unavailable", "There is no such agent.")

    async def _act(self, message: m.Message) -> None:
        conversations = self._conversations
        match message:
            case m.Ping():
                await self._send(m.Pong())
            case m.AppCapabilities():
                self._link.abilities = message.payload
                await self._send(*greeting.greeting(self._hub, self._link.device))
            case m.SettingsUpdate():
                await self._configure(message)
            case m.ConversationCreate():
                await conversations.create(message)
            case m.ConversationList():
                await conversations.list_all()
            case m.ConversationSync():
                await conversations.sync(message)
            case m.TitleGenerate():
                await conversations.entitle(message)
            case m.ConversationDelete():
                await conversations.delete(message)
            case m.MessageCreate():
                await conversations.say(message)
            case m.MessageCancel():
                await conversations.cancel(message)
            case m.TransferRequest():
                session = await conversations.find(message.conversation_id)
                await conversations.uploads.request(session, message.payload)
            case m.TransferFailed():
                await conversations.uploads.abandon(message.payload.transfer_id)
            case m.ArtifactReceived() | m.ArtifactFailed():
                await conversations.artifacts.acknowledge(message)

    async def _configure(self, update: m.SettingsUpdate) -> None:
        """Settings are each Device's own. The catalogs that follow are the only receipt."""
        hub, link, values = self._hub, self._link, update.settings or {}
        if isinstance(update, m.AgentSettingsUpdate):
            advertised = greeting.agent(hub, link.device).settings or ()
        else:
            advertised = greeting.runtime_settings(link.device)
        if not update.fits(advertised):
            raise invalid("That setting or value was not offered.")
        if update.actions:
            await link.update(mode=None, shows_commands=True)
        if "mode" in values:
            await link.update(mode=values["mode"])
        if "show_commands" in values:
            await link.update(shows_commands=values["show_commands"] is not False)
        await self._send(*greeting.catalogs(hub, link.device))
