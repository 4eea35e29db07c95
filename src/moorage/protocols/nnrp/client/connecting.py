"""Choosing a route, and the connection that comes of it."""

import asyncio
import time
from collections.abc import Sequence
from typing import Self

from moorage.core.errors import UsageError
from moorage.protocols.nnrp.carriers.opening import dial
from moorage.protocols.nnrp.client.link import ClientLink
from moorage.protocols.nnrp.client.session import Session
from moorage.protocols.nnrp.errors import ConnectionClosedError, NnrpError, RefusedError
from moorage.protocols.nnrp.limits import Limits
from moorage.protocols.nnrp.routes import (
    Candidate,
    NoRouteError,
    Policy,
    Probe,
    Route,
    assess,
    rank,
)
from moorage.protocols.nnrp.state.client import Ticket
from moorage.protocols.nnrp.state.machine import diagnostic
from moorage.protocols.nnrp.wire import MessageType, Priority, Profile, ServerHelloAck, Transport

_PROBES = 3
_PROBE_BYTES = 16 * 1024
_PROBE_OVERHEAD_BYTES = 2 * 56
_PROBE_SECONDS = 3


class Client:
    """A connection that has been greeted. `candidates` tells how its route was chosen."""

    def __init__(
        self, link: ClientLink, candidates: Sequence[Candidate], token: str | None
    ) -> None:
        self.candidates = tuple(candidates)
        self.url = str(link.carrier.address)
        self.transport = link.carrier.address.transport
        self._link, self._token = link, (token or "").encode()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    @property
    def terms(self) -> ServerHelloAck:
        return self._link.machine.terms

    @property
    def is_closed(self) -> bool:
        return self._link.error is not None

    async def open_session(
        self,
        *,
        profile: int = Profile.TOKEN,
        schema: tuple[int, int] | None = None,
        priority: int = Priority.BALANCED,
        max_in_flight: int | None = None,
        resumable: bool = False,
        ticket: Ticket | None = None,
    ) -> Session:
        """With the `ticket` of a session that lost its connection, resume that one."""
        link = self._link
        link.machine.open_session(
            profile=profile,
            schema=schema,
            priority=priority,
            max_in_flight=max_in_flight,
            resumable=resumable,
            ticket=ticket,
            token=self._token,
        )
        answer = await link.answer(MessageType.SESSION_OPEN_ACK)
        if answer.session is None:
            code, said = answer.packet.meta.session_error_code, diagnostic(answer.packet.body)
            raise RefusedError(
                code, f"{self.url} refused the session. {said or f'Code {code:#x}.'}"
            )
        if answer.session.id not in link.sessions:
            raise ConnectionClosedError(f"{self.url} closed the session at once.")
        if ticket:
            answer.session.last_operation_id = ticket.resume_from_operation_id
        return link.sessions[answer.session.id]

    def abort(self) -> None:
        """Drop the connection, which leaves resumable sessions open to be resumed."""
        self._link.carrier.abort()
        self._link.end(ConnectionClosedError("The connection was aborted."))

    async def aclose(self) -> None:
        try:
            await asyncio.gather(*(session.aclose() for session in self._link.sessions.values()))
        finally:
            self._link.end(ConnectionClosedError("The connection is closed."))
        await self._link.carrier.closed.wait()


async def connect(
    *routes: Route | str,
    policy: Policy | str = Policy.AUTO,
    token: str | None = None,
    limits: Limits | None = None,
) -> Client:
    """Connect by the best of `routes`. If several can be used, all are probed."""
    policy, limits = Policy(policy), limits or Limits()
    candidates = assess(routes, policy)
    if len({each.transport for each in candidates}) != len(candidates):
        raise UsageError("Give at most one route for each transport.")
    usable = [each for each in candidates if not each.rejection]
    links: dict[Transport, ClientLink] = {}

    async def reach(candidate: Candidate) -> ClientLink:
        link = await dial(
            candidate.route, lambda c: ClientLink(c, limits), limits.handshake_timeout
        )
        links[candidate.transport] = link
        return link

    async def probe(candidate: Candidate) -> tuple[Transport, Probe | str]:
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                return candidate.transport, await _probe(await reach(candidate))
        except (NnrpError, TimeoutError) as error:
            return candidate.transport, getattr(error, "cause", "It did not answer in time.")

    try:
        probes = dict(await asyncio.gather(*map(probe, usable))) if len(usable) > 1 else {}
        ranked = rank(candidates, probes, policy)
        if ranked[0].rejection:
            raise NoRouteError(ranked)
        link = links.get(ranked[0].transport) or await reach(ranked[0])
        link.machine.hello()
        await link.answer(MessageType.SERVER_HELLO_ACK)
        return Client(links.pop(ranked[0].transport), ranked, token)
    finally:
        for unused in links.values():
            unused.end(ConnectionClosedError("Another route was chosen."))


async def _probe(link: ClientLink) -> Probe:
    round_trips_us = []
    for _ in range(_PROBES):
        began = time.perf_counter_ns()
        link.send_probe(_PROBE_BYTES)
        await link.answer(MessageType.TRANSPORT_PROBE_ACK)
        round_trips_us.append((time.perf_counter_ns() - began) // 1000 + 1)
    return Probe.of_samples(_PROBES, _PROBE_BYTES + _PROBE_OVERHEAD_BYTES, round_trips_us)
