"""A server: one handler behind a set of listeners that live and die together."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Self

from moorage.core.errors import UsageError
from moorage.core.tasks import shielded
from moorage.protocols.nnrp.carriers.base import Carrier, Listener
from moorage.protocols.nnrp.carriers.opening import bind_all
from moorage.protocols.nnrp.errors import ConnectionClosedError, ListenError
from moorage.protocols.nnrp.limits import Limits
from moorage.protocols.nnrp.routes import Candidate, NoRouteError, Policy, Rejection, Route, assess
from moorage.protocols.nnrp.server.link import ServerLink, Workload
from moorage.protocols.nnrp.server.request import Handler, ServerSession
from moorage.protocols.nnrp.state import Admission, SchemaRegistry
from moorage.protocols.nnrp.wire import ErrorCode


class Server:
    def __init__(
        self, workload: Workload, listeners: Sequence[Listener], candidates: Sequence[Candidate]
    ) -> None:
        self.listeners = tuple(listeners)
        """Each has an `address`, a `closed` event and `close()`."""
        self.candidates = tuple(candidates)
        self._workload = workload
        self._stopping = asyncio.Event()
        self._running = asyncio.create_task(self._run())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    @property
    def urls(self) -> list[str]:
        return [str(listener.address) for listener in self.listeners]

    async def wait_closed(self) -> None:
        """Raises `ListenError` if a listener was lost, which closes the whole server."""
        if lost := await shielded(self._running):
            raise ListenError(f"The listener on {lost.address} closed, so the server did too.")

    async def aclose(self) -> None:
        self._stopping.set()
        await shielded(self._running)

    async def _run(self) -> Listener | None:
        signals = (self._stopping, *(listener.closed for listener in self.listeners))
        watches = [asyncio.create_task(signal.wait()) for signal in signals]
        try:
            await asyncio.wait(watches, return_when=asyncio.FIRST_COMPLETED)
            return next((each for each in self.listeners if each.closed.is_set()), None)
        finally:
            for watch in watches:
                watch.cancel()
            links = list(self._workload.links)
            for link in links:
                link.end(ConnectionClosedError("The server is closing."))
            for listener in self.listeners:
                listener.close()
            await asyncio.gather(*(link.carrier.closed.wait() for link in links))
            if handlers := [each._task for each in self._workload.running if each._task]:
                await asyncio.wait(handlers)


async def serve(
    handler: Handler,
    *routes: Route | str,
    policy: Policy | str = Policy.AUTO,
    token: str | None = None,
    limits: Limits | None = None,
    schemas: SchemaRegistry | None = None,
    on_session: Callable[[ServerSession], None] | None = None,
    allow_insecure: bool = False,
) -> Server:
    """Listen on every route that `policy` and an `nnrps://` endpoint allow, or on none.

    Beyond loopback a route needs TLS, and the server a `token`, unless `allow_insecure`.
    """
    limits, candidates = limits or Limits(), assess(routes, Policy(policy))
    usable = [each.route for each in candidates if not each.rejection]
    if not usable or any(each.rejection is Rejection.ROUTE_UNRESOLVED for each in candidates):
        raise NoRouteError([each for each in candidates if each.rejection])
    for address in (route.address for route in usable):
        if not (address.is_local or allow_insecure or (address.is_encrypted and token)):
            raise UsageError(
                f"Other machines can reach {address}, so it needs TLS and a token.",
                "Use tls://, wss:// or quic:// and set a token, or explicitly allow insecure use.",
            )
    workload = Workload(handler, Admission(limits, token=token, schemas=schemas), on_session)

    def adopt(carrier: Carrier) -> ServerLink:
        link = ServerLink(carrier, workload)
        if len(workload.links) > limits.connections:
            workload.links.discard(link)
            link.loop.call_soon(_turn_away, link)
        return link

    return Server(workload, await bind_all(usable, adopt), candidates)


def _turn_away(link: ServerLink) -> None:
    cause = f"The server has its limit of {link.machine.limits.connections} connections."
    link.machine.refuse(ErrorCode.SERVER_BUSY, cause)
    link.end(ConnectionClosedError(cause))
