"""Wire scenarios, the target that they are played against, and their results."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from moorage.conformance.nnrp.documents.base import Artifacts, Count, Document, Outcome, Part
from moorage.conformance.nnrp.documents.routes import (
    HostFixture,
    HostProvider,
    RouteEvidence,
    RouteExpectation,
    TransportName,
)
from moorage.conformance.reports.model import Level

Mode = Literal["suite_as_client", "suite_as_server", "suite_as_proxy"]
Terminal = Literal["success", "cancelled", "dropped", "error"]
Direction = Literal["sent", "received"]

# The one version that the library speaks on a wire, and that drivers put in their reports.
WIRE_VERSION = "nnrp-1-preview4"


class WireSuite(Document, frozen=True):
    protocol_version: str
    suite_version: str
    status: str
    modes: list[Mode]
    transports: list[TransportName]
    scenario_manifests: list[str]
    target_schema: str
    execution_plan_schema: str
    case_results_schema: str


class Step(Part, frozen=True):
    action: str
    frame: str | None = None
    payload: Any = None
    timeout_ms: Count | None = None


class Invariant(Part, frozen=True):
    frame: str
    fields: dict[str, Any]
    direction: Direction | None = None


class Expectation(Part, frozen=True):
    terminal: Terminal
    frames: tuple[str, ...] = ()
    allowed_frames: tuple[str, ...] = ()
    frame_payload_invariants: tuple[Invariant, ...] = ()
    result_drop_reason_code: Annotated[int, Meta(ge=0, le=0xFFFF)] | None = None
    route: RouteExpectation | None = None


class Scenario(Part, frozen=True):
    id: str
    mode: Mode
    status: Level
    feature: str
    required_capabilities: list[str]
    description: str
    steps: list[Step]
    expect: Expectation
    transport: TransportName | None = None
    host_route: HostFixture | None = None

    @property
    def longest_step(self) -> float:
        """In seconds, and at most a day."""
        longest_ms = max((step.timeout_ms or 0 for step in self.steps), default=0)
        return min(longest_ms, 86_400_000) / 1000


class ScenarioManifest(Document, frozen=True):
    protocol_version: str
    manifest_name: str
    scenarios: list[Scenario]


class EndpointSecurity(Part, frozen=True):
    server_name: str
    trusted_certificate_der_path: str
    certificate_der_path: str
    private_key_pkcs8_der_path: str


class Endpoint(Part, frozen=True):
    name: TransportName
    endpoint: str
    tls: bool
    security: EndpointSecurity | None = None


class TargetLimits(Part, frozen=True):
    max_frame_bytes: Count
    max_in_flight: Count


class Offer(Part, frozen=True):
    modes: list[Mode]
    transports: list[Endpoint]
    capabilities: list[str]
    limits: TargetLimits
    host_route_providers: tuple[HostProvider, ...] = ()


class Target(Document, frozen=True):
    target_name: str
    protocol_version: str
    suite_version: str
    wire_conformance: Offer


class WirePlan(Document, frozen=True):
    protocol_version: str
    suite_version: str
    target_name: str
    host_route_providers: tuple[HostProvider, ...]
    artifacts: Artifacts
    scenarios: list[Scenario]


class ObservedFrame(Part, frozen=True):
    direction: Direction
    frame: str
    payload: Any = None
    timestamp_us: Count | None = None


class WireResult(Part, frozen=True):
    id: str
    outcome: Outcome
    terminal: Terminal
    observed_frames: tuple[ObservedFrame, ...] = ()
    route_evidence: RouteEvidence | None = None
    message: str | None = None
    evidence_paths: tuple[str, ...] = ()


class WireResults(Document, frozen=True):
    protocol_version: str
    suite_version: str
    target_name: str
    results: list[WireResult]
