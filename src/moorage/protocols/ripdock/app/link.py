"""Keeping a session attached: identity, signed resume, and coming back after a loss (§9, §20)."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from urllib.parse import urlsplit

from msgspec.structs import replace
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from moorage.core.threads import run_to_end
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.app import pairing
from moorage.protocols.ripdock.app.explanations import UnreachableError, explained
from moorage.protocols.ripdock.app.profile import Profile, Profiles
from moorage.protocols.ripdock.app.state import AppState, read
from moorage.protocols.ripdock.app.transport import PATIENCE, Transport
from moorage.protocols.ripdock.codec import encode, envelope, event_from
from moorage.protocols.ripdock.errors import REPLACED, RipDockError
from moorage.protocols.ripdock.keys import PrivateKey

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0
_ALARMS = ("runtimeIdentityMismatch", "runtimeKeyChanged")
_LOST = "The connection was lost."


def backoff(failures: int) -> float:
    """With jitter, so that the Devices of a Runtime that restarts do not all come back at once."""
    return min(_FIRST_PAUSE * 2.0 ** min(failures, 16), _LONGEST_PAUSE) * random.uniform(0.75, 1)


class Link:
    """One socket at a time. An `UnreachableError` may pass; any other `RipDockError` will not."""

    def __init__(
        self, profiles: Profiles, profile: Profile, state: AppState, tolerant: bool
    ) -> None:
        self.profile = profile
        self.transport = Transport(profile.url, profile.certificate, tolerant=tolerant)
        self._profiles = profiles
        self._state = state
        self._socket: ClientConnection | None = None

    async def attach(self) -> m.SessionResumed:
        if self.profile.alarm:
            raise explained("session.invalid", self.profile.alarm)
        await self._check(await self.transport.call(routes.IDENTITY, m.RuntimeIdentity))
        if self.profile.session_id:
            try:
                return await self._resume()
            except RipDockError as error:
                # If the last `session.resumed` was lost, so was the ID. The status has it.
                if error.reason != "session.invalid" or error.security in (
                    *_ALARMS,
                    "routeMismatch",
                ):
                    raise
        result = await pairing.status(self.transport, self.profile, routes.STATUS)
        if result.trust_state != "trusted" or not result.session_id:
            raise pairing.refusal(result.trust_state)
        await self._remember(replace(self.profile, session_id=result.session_id))
        return await self._resume()

    async def events(self) -> AsyncGenerator[m.Message, None]:
        """Until the socket closes. What cannot be read is refused, and goes no further."""
        socket = self._socket
        assert socket is not None
        with suppress(ConnectionClosed):
            async for frame in socket:
                match event := read(frame, self._state.limit, self.transport.tolerant):
                    case RipDockError():
                        await socket.send(encode(m.Error(event.reason, event.cause)))
                        if event.close:
                            await socket.close(event.close)
                    case m.Ping():
                        await socket.send(encode(m.Pong()))
                    case m.RuntimeIntroduction():
                        await self._check(event.runtime_identity)
                        said = (event.runtime_id, event.display_name, event.runtime_public_key)
                        key = event.runtime_public_key_fingerprint
                        await self._check(m.RuntimeIdentity(*said, key, "", "1"))
                    case m.SessionExpired():
                        raise explained("session.expired", event.connection_security_error)
                    case m.Error() if _ends_session(event):
                        raise explained(event.code, event.connection_security_error)
                    case _:
                        yield event
        if socket.close_reason == REPLACED:
            raise RipDockError("session.invalid", "This Device has connected from elsewhere.")

    async def send(self, message: m.Message) -> None:
        """What a Runtime would have to refuse is refused here."""
        try:
            text = encode(message)
            event_from(envelope(text, self._state.limit))
        except UnicodeError:
            raise RipDockError("protocol.invalid_payload", "The text is not Unicode.") from None
        with suppress(ConnectionClosed):
            if self._socket:
                await self._socket.send(text)
                return
        raise UnreachableError(_LOST)

    async def close(self) -> None:
        if self._socket:
            await self._socket.close()

    async def _resume(self) -> m.SessionResumed:
        await self.close()
        profile, url = self.profile, routes.socket_url(self.profile.url, routes.APP)
        self._state.limit, self._socket = m.MAX_MESSAGE_BYTES, await self.transport.socket(url)
        names = (profile.session_id or "", profile.runtime.runtime_id, profile.device.device_id)
        key = PrivateKey(profile.private_key)
        await self.send(key.resume(*names, urlsplit(url).path, time.time()))
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE), aclosing(self.events()) as events:
                async for event in events:
                    if isinstance(event, m.SessionResumed):
                        await self._remember(replace(profile, session_id=event.session_id))
                        return event
                    if isinstance(event, m.EndpointPolicy):
                        self._state.receive(event)
                    elif isinstance(event, m.Error):
                        error = explained(event.code, event.connection_security_error)
                        is_passing = event.code.startswith("runtime.")
                        raise UnreachableError(error.cause) if is_passing else error
        raise UnreachableError(_LOST)

    async def _check(self, presented: m.RuntimeIdentity) -> None:
        try:
            self.profile.check(presented)
        except RipDockError as error:
            if error.security in _ALARMS:
                await self._remember(replace(self.profile, alarm=error.security))
            raise

    async def _remember(self, profile: Profile) -> None:
        self.profile = profile
        await run_to_end(lambda: self._profiles.save(profile))


def _ends_session(error: m.Error) -> bool:
    is_over = error.code.startswith("session.") and error.code != "session.resume_required"
    return is_over or error.connection_security_error == "unsupportedProtocolVersion"
