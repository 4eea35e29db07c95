"""Routes to a server, and the specified way to choose among them."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import StrEnum
from importlib.util import find_spec
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from moorage.core.errors import UsageError
from moorage.protocols.nnrp.carriers.address import Address
from moorage.protocols.nnrp.carriers.tls import ClientTls, ServerTls
from moorage.protocols.nnrp.errors import ConnectionClosedError
from moorage.protocols.nnrp.wire import MAX_PACKET_BYTES, Transport

_RANKS = {Transport.IPC: 0, Transport.QUIC: 1, Transport.TCP: 2, Transport.WEBSOCKET: 3}
_PACKAGES = {Transport.QUIC: "aioquic", Transport.WEBSOCKET: "websockets"}


class Policy(StrEnum):
    """Preferring only breaks ties. Forcing never falls back."""

    AUTO = "auto"
    PREFER_QUIC = "prefer-quic"
    PREFER_TCP = "prefer-tcp"
    PREFER_IPC = "prefer-ipc"
    PREFER_WEBSOCKET = "prefer-websocket"
    FORCE_QUIC = "force-quic"
    FORCE_TCP = "force-tcp"
    FORCE_IPC = "force-ipc"
    FORCE_WEBSOCKET = "force-websocket"

    def names(self, transport: Transport) -> bool:
        return self.endswith(transport.name.lower())

    def allows(self, transport: Transport) -> bool:
        return self.names(transport) or not self.startswith("force")


class Rejection(StrEnum):
    """When several apply, the first counts."""

    POLICY_DISALLOWED = "policy-disallowed"
    LOCAL_UNAVAILABLE = "local-unavailable"
    PEER_UNSUPPORTED = "peer-unsupported"
    LIMIT_EXCEEDED = "limit-exceeded"
    ROUTE_UNRESOLVED = "route-unresolved"
    SECURITY_UNSATISFIED = "security-unsatisfied"
    PROBE_MISSING = "probe-missing"
    PROBE_FAILED = "probe-failed"


class Provider(Struct, frozen=True):
    """What a deployment says about one transport."""

    id: str
    is_installed: bool = True
    preference_rank: int = 0
    cost_model: int = 0
    cost_units: int = 0
    max_frame_bytes: int = MAX_PACKET_BYTES

    @classmethod
    def built_in(cls, transport: Transport) -> Self:
        is_installed = transport not in _PACKAGES or bool(find_spec(_PACKAGES[transport]))
        return cls(f"moorage.{transport.name.lower()}", is_installed, _RANKS[transport])


class Route(Struct, frozen=True):
    """`tcp://` with `tls` is `tls://`. With no `url`, name the `transport`: TCP and QUIC then
    take their host and port from the application's `nnrp://` or `nnrps://` endpoint.
    """

    url: str = ""
    tls: ClientTls | ServerTls | None = None
    transport: Transport | None = None
    provider: Provider | None = None

    @property
    def address(self) -> Address:
        address = Address.parse(self.url)
        return replace(address, scheme="tls") if self.tls and address.scheme == "tcp" else address


class Probe(Struct, frozen=True):
    sample_count: int
    success_count: int
    median_throughput_bytes_per_sec: int
    median_rtt_us: int

    @classmethod
    def of_samples(cls, attempts: int, size: int, round_trips_us: Sequence[int]) -> Self:
        rates = [size * 1_000_000 // elapsed for elapsed in round_trips_us]
        return cls(attempts, len(round_trips_us), _median(rates), _median(round_trips_us))


class Candidate(Struct, frozen=True):
    """A route and the evidence about it. Rank 0 is the one that was chosen."""

    transport: Transport
    provider: Provider
    route: Route
    is_resolved: bool
    is_security_satisfied: bool
    rejection: Rejection | None = None
    probe_state: Literal["not-run", "succeeded", "failed", "missing"] = "not-run"
    probe: Probe | None = None
    rank: int | None = None
    diagnostic: str = ""


class NoRouteError(ConnectionClosedError):
    code = "nnrp_no_route"

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        reasons = "; ".join(
            f"{each.transport.name.lower()}: {each.rejection} {each.diagnostic}".strip(" .")
            for each in candidates
        )
        super().__init__(f"No route can be used ({reasons}).")
        self.candidates = tuple(candidates)


def assess(
    routes: Iterable[Route | str],
    policy: Policy = Policy.AUTO,
    *,
    frame_bytes: int = 0,
    peer_transports: Collection[Transport] = tuple(Transport),
) -> list[Candidate]:
    """Every check that needs no probe. One of `routes` may be the application's endpoint."""
    given = [Route(route) if isinstance(route, str) else route for route in routes]
    endpoints = [r for r in given if r.url.strip().lower().startswith(("nnrp://", "nnrps://"))]
    if len(endpoints) > 1 or not given:
        raise UsageError("Give at least one route, and at most one nnrp:// or nnrps:// endpoint.")
    endpoint = endpoints[0] if endpoints else Route()
    scheme, _, authority = endpoint.url.strip().partition("://")
    needs_tls = scheme.lower() == "nnrps"
    chosen = [route for route in given if route is not endpoint] or [
        Route("", endpoint.tls or (ClientTls() if needs_tls else None), transport)
        for transport in (Transport.QUIC, Transport.TCP)
    ]
    candidates = []
    for route in chosen:
        transport = route.transport or route.address.transport
        provider = route.provider or Provider.built_in(transport)
        is_derived = not route.url and transport in (Transport.TCP, Transport.QUIC)
        if is_derived:
            route = replace(route, url=f"{transport.name}://{authority.partition('/')[0]}")
        address = _resolve(route, transport)
        if address and route.tls and not address.is_encrypted:
            raise UsageError(f"{address} cannot take TLS settings.")
        is_secure = bool(address and (address.is_encrypted or not needs_tls))
        if transport is Transport.QUIC and is_derived and not route.tls:
            is_secure = False
        checks = (
            policy.allows(transport),
            provider.is_installed,
            transport in peer_transports,
            frame_bytes <= provider.max_frame_bytes,
            address is not None,
            is_secure,
        )
        failed = (reason for reason, passed in zip(Rejection, checks, strict=False) if not passed)
        candidates.append(
            Candidate(transport, provider, route, bool(address), is_secure, next(failed, None))
        )
    return candidates


def rank(
    candidates: Iterable[Candidate], probes: Mapping[Transport, Probe | str], policy: Policy
) -> list[Candidate]:
    """The usable ones in order, then the rest. A probe that failed is given as its diagnostic."""
    judged = list(candidates)
    if sum(each.rejection is None for each in judged) > 1:
        judged = [c if c.rejection else _with_probe(c, probes.get(c.transport)) for c in judged]
    order = functools.cmp_to_key(functools.partial(_compare, policy))
    usable = sorted((each for each in judged if not each.rejection), key=order)
    rejected = sorted(
        (c for c in judged if c.rejection), key=lambda c: (c.transport, c.provider.id)
    )
    return [replace(each, rank=place) for place, each in enumerate(usable)] + rejected


def _resolve(route: Route, transport: Transport) -> Address | None:
    try:
        return route.address if route.address.transport is transport else None
    except UsageError:
        return None


def _with_probe(candidate: Candidate, probe: Probe | str | None) -> Candidate:
    if probe is None:
        return replace(candidate, probe_state="missing", rejection=Rejection.PROBE_MISSING)
    if isinstance(probe, str):
        return replace(
            candidate, probe_state="failed", rejection=Rejection.PROBE_FAILED, diagnostic=probe
        )
    return replace(candidate, probe_state="succeeded", probe=probe)


def _compare(policy: Policy, first: Candidate, second: Candidate) -> int:
    has_same_cost_model = first.provider.cost_model == second.provider.cost_model != 0

    def key(each: Candidate) -> tuple[int | str, ...]:
        probe = each.probe or Probe(0, 0, 0, 0)
        return (
            -probe.success_count,
            -probe.median_throughput_bytes_per_sec,
            probe.median_rtt_us,
            each.provider.cost_units if has_same_cost_model else 0,
            not policy.names(each.transport),
            each.provider.preference_rank,
            each.transport,
            each.provider.id,
        )

    return (key(first) > key(second)) - (key(first) < key(second))


def _median(values: Sequence[int]) -> int:
    ordered = sorted(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) // 2
