"""Host routes: what a scenario gives a driver, and the evidence that the driver gives back."""

from typing import Literal

from moorage.conformance.nnrp.documents.base import Count, Document, Part

TransportName = Literal["tcp", "quic", "websocket", "ipc"]
Platform = Literal["native", "browser"]
SecurityMode = Literal["plain", "tls_server_auth", "mutual_tls", "wss", "browser_host"]
Injection = Literal[
    "route_unresolved", "security_incompatible", "bind_failure", "terminal_listener_failure"
]
RejectionName = Literal[
    "policy-disallowed",
    "local-unavailable",
    "peer-unsupported",
    "limit-exceeded",
    "route-unresolved",
    "security-unsatisfied",
    "probe-missing",
    "probe-failed",
]
ListenerState = Literal["opened", "rolled_back", "accepted", "closed", "failed"]


class Provided(Part, frozen=True):
    transport: TransportName
    provider_id: str

    @property
    def key(self) -> tuple[TransportName, str]:
        return self.transport, self.provider_id


class HostProvider(Provided, frozen=True):
    installed: bool
    platforms: list[Platform]
    security_modes: list[SecurityMode]


class RouteSecurity(Part, frozen=True):
    mode: SecurityMode
    credential_owner: Literal["none", "suite", "target", "host"]


class HostRoute(Provided, frozen=True):
    locator: str
    security: RouteSecurity
    injected_failures: tuple[Injection, ...] = ()


class HostFixture(Part, frozen=True):
    role: Literal["client", "server"]
    platform: Platform
    application_endpoint: str
    routes: list[HostRoute]


class RouteExpectation(Part, frozen=True):
    selected_count: Count | None = None
    selected_transport: TransportName | None = None
    rejection_reasons: tuple[RejectionName, ...] = ()
    bound_transports: tuple[TransportName, ...] = ()
    accepted_transports: tuple[TransportName, ...] = ()
    atomic_rollback: bool | None = None
    logical_set_closed: bool | None = None
    terminal_failure: str | None = None


class CandidateEvidence(Provided, frozen=True):
    requested_locator: str
    locator_resolved: bool
    security_satisfied: bool
    selected: bool
    rejection_reason: RejectionName | None = None


class ListenerEvidence(Provided, frozen=True):
    requested_locator: str
    state: ListenerState
    bound_endpoint: str | None = None


class SessionEvidence(Provided, frozen=True):
    active_transport: TransportName


class RouteEvidence(Part, frozen=True):
    application_endpoint: str
    candidates: list[CandidateEvidence]
    listeners: list[ListenerEvidence]
    accepted_sessions: list[SessionEvidence]
    atomic_rollback: bool
    logical_set_closed: bool
    terminal_failure: str | None = None


class ReadyListener(Provided, frozen=True):
    bound_endpoint: str


class Readiness(Document, frozen=True):
    protocol_version: str
    scenario_id: str
    listeners: list[ReadyListener]
