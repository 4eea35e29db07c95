"""Scenarios in the makers' form, so that the kit's own cases go through the same players."""

from typing import Literal

from moorage.conformance.nnrp.documents.routes import (
    HostFixture,
    HostRoute,
    Injection,
    RouteExpectation,
    RouteSecurity,
    TransportName,
)
from moorage.conformance.nnrp.documents.wire import Expectation, Invariant, Scenario, Step, Terminal


def _frames(name: str, rule: str, steps: list[Step], expect: Expectation) -> Scenario:
    return Scenario(
        f"server.steering.{name}",
        "suite_as_client",
        "mandatory",
        name,
        [],
        rule,
        steps,
        expect,
        "tcp",
    )


def _exactly(
    terminal: Terminal, names: str, *invariants: Invariant, code: int | None = None
) -> Expectation:
    return Expectation(terminal, tuple(names.split()), tuple(names.split()), invariants, code)


_KEY = {"cache_namespace": 9, "cache_key_hi": "18446744073709551615", "cache_key_lo": "2"}
STEERING = (
    _frames(
        "cancel",
        "A cancellation is traced for the session, and then dropped as cancelled.",
        [Step("send", "CANCEL")],
        _exactly(
            "cancelled",
            "REQUEST CANCEL TRACE_CONTEXT RESULT_DROP_REASON",
            Invariant("TRACE_CONTEXT", {"frame_id": 0}),
            code=3,
        ),
    ),
    _frames(
        "expiry",
        "Work that has expired is dropped, and not completed late.",
        [Step("send", "EXPIRE_AT", {"unix_ms": 5})],
        _exactly("dropped", "REQUEST EXPIRE_AT RESULT_DROP_REASON", code=2),
    ),
    _frames(
        "cache-miss",
        "A reference to nothing gets a miss with the same key.",
        [Step("send", "CACHE_REFERENCE", _KEY), Step("receive", "CACHE_MISS", _KEY)],
        _exactly("success", "REQUEST CACHE_REFERENCE CACHE_MISS RESULT_PUSH"),
    ),
)


def _route(transport: TransportName, *injected: Injection, has_tls: bool = False) -> HostRoute:
    security = (
        RouteSecurity("tls_server_auth", "suite") if has_tls else RouteSecurity("plain", "none")
    )
    provider, locator = f"nnrp.transport.{transport}.native", f"suite://allocate/{transport}/own"
    return HostRoute(transport, provider, locator, security, injected)


def _hosts(
    role: Literal["client", "server"],
    name: str,
    rule: str,
    routes: list[HostRoute],
    terminal: Terminal,
    expect: RouteExpectation,
    scheme: str = "nnrp",
) -> Scenario:
    return Scenario(
        f"routes.{role}.{name}",
        "suite_as_server" if role == "client" else "suite_as_client",
        "mandatory",
        "host.routes",
        ["host.routes"],
        rule,
        [Step("use_routes", timeout_ms=2000)],
        Expectation(terminal, route=expect),
        host_route=HostFixture(role, "native", f"{scheme}://kit.test", routes),
    )


ROUTES = (
    _hosts(
        "client",
        "around-a-bad-route",
        "A client passes over a route that does not resolve.",
        [_route("ipc", "route_unresolved"), _route("tcp")],
        "success",
        RouteExpectation(1, "tcp", ("route-unresolved",)),
    ),
    _hosts(
        "client",
        "one-of-two",
        "Of two sound routes, a client uses the one that it reports.",
        [_route("ipc"), _route("tcp")],
        "success",
        RouteExpectation(1),
    ),
    _hosts(
        "client",
        "secure-only",
        "With nnrps, a client takes the route with TLS.",
        [_route("ipc"), _route("tcp", has_tls=True)],
        "success",
        RouteExpectation(1, "tcp", ("security-unsatisfied",)),
        "nnrps",
    ),
    _hosts(
        "server",
        "every-listener",
        "A server accepts a session on each of its routes.",
        [_route("ipc"), _route("tcp", has_tls=True)],
        "success",
        RouteExpectation(bound_transports=("ipc", "tcp"), accepted_transports=("ipc", "tcp")),
    ),
    _hosts(
        "server",
        "rollback",
        "A server that cannot bind one route keeps none.",
        [_route("ipc"), _route("tcp", "bind_failure")],
        "error",
        RouteExpectation(atomic_rollback=True, logical_set_closed=True),
    ),
    _hosts(
        "server",
        "lost-listener",
        "A server that loses one listener closes the others.",
        [_route("tcp"), _route("ipc", "terminal_listener_failure")],
        "error",
        RouteExpectation(logical_set_closed=True, terminal_failure="nnrp.transport.ipc.native"),
    ),
)
