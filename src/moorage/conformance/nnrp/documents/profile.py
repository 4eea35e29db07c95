"""The recipes of an API profile, and the plan and the results of its adapter."""

from typing import Any, Literal

from msgspec import field

from moorage.conformance.nnrp.documents.base import Artifacts, Count, Document, Outcome, Part
from moorage.conformance.nnrp.documents.baseline import MatrixRow
from moorage.conformance.reports.model import Level

ApiTerminal = Literal["success", "error", "cancelled"]


class ProfileManifest(Document, frozen=True):
    profile: str
    schema_version: str
    level: Count
    protocol_baselines: list[str]
    recipe_manifests: list[str]


class ApiOperation(Part, frozen=True):
    name: str
    streaming: bool
    non_streaming: bool
    tool_calls: bool
    cancellation: bool = False


class ApiExtension(Part, frozen=True):
    name: str
    critical: bool
    description: str | None = None


class ApiCapabilities(Document, frozen=True):
    adapter: str
    profile: str
    schema_version: str
    compatibility_levels: list[Count]
    operations: list[ApiOperation]
    extensions: tuple[ApiExtension, ...] = ()


class ApiRequest(Part, frozen=True):
    body: Any
    nnrp: Any = None


class ExpectedEvent(Part, frozen=True):
    type: str
    optional: bool = False
    min_count: Count | None = None
    fields: Any = None


class ApiExpectation(Part, frozen=True):
    events: list[ExpectedEvent]
    terminal: ApiTerminal


class Recipe(Document, frozen=True):
    id: str
    profile: str
    schema_version: str
    operation: str
    request: ApiRequest
    expect: ApiExpectation
    required_capabilities: tuple[str, ...] = ()
    status: Level = "mandatory"
    parameters: dict[str, str] = field(default_factory=dict)


class ApiCase(Part, frozen=True):
    id: str
    operation: str
    status: Level
    required_capabilities: list[str]
    request: ApiRequest
    expect: ApiExpectation

    @property
    def feature(self) -> str:
        return self.operation


class ApiPlan(Document, frozen=True):
    profile: str
    schema_version: str
    adapter: str
    artifacts: Artifacts
    coverage_matrix: list[MatrixRow]
    cases: list[ApiCase]


class ApiResult(Part, frozen=True):
    id: str
    outcome: Outcome
    terminal: ApiTerminal
    events: tuple[dict[str, Any], ...] = ()
    diagnostics: Any = None
    message: str | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(event.get("type"), str) for event in self.events):
            raise ValueError("Every event needs a `type`")


class ApiResults(Document, frozen=True):
    profile: str
    schema_version: str
    adapter: str
    results: list[ApiResult]
