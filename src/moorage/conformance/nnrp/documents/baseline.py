"""A protocol baseline, and the plan and the results of an adapter."""

from typing import Any, Literal

from msgspec import field

from moorage.conformance.nnrp.documents.base import Artifacts, Count, Document, Part
from moorage.conformance.reports.model import Level

Selection = Literal["selected", "not_claimed", "informational"]


class ProtocolManifest(Document, frozen=True):
    protocol_version: str
    suite_version: str
    status: str
    case_manifests: list[str]
    vector_manifests: list[str]
    report_schema: str
    vector_recipe_manifests: tuple[str, ...] = ()


class ProtocolCase(Part, frozen=True):
    id: str
    layer: Literal["L0", "L1", "L2", "L3", "L4"]
    status: Level
    feature: str
    required_capabilities: list[str]
    description: str
    parameters: dict[str, Any] = field(default_factory=dict)


class CaseManifest(Document, frozen=True):
    protocol_version: str
    manifest_name: str
    cases: list[ProtocolCase]


class Capabilities(Document, frozen=True):
    implementation_name: str
    protocol_version: str
    supports: list[str]


class SelectionCounts(Part, frozen=True):
    selected_cases: Count
    not_claimed_cases: Count
    informational_cases: Count


class StatusCounts(Part, frozen=True):
    mandatory_cases: Count
    optional_cases: Count
    experimental_cases: Count
    deprecated_cases: Count


class MatrixRow(Part, frozen=True):
    feature: str
    required_capabilities: list[str]
    summary: SelectionCounts
    statuses: StatusCounts
    case_ids: list[str]


class SelectedCase(Part, frozen=True):
    id: str
    feature: str
    status: Level
    selection: Selection


class Summary(Part, frozen=True):
    protocol_version: str
    implementation_name: str
    summary: SelectionCounts
    compatibility_matrix: list[MatrixRow]
    cases: list[SelectedCase]


class AdapterPlan(Document, frozen=True):
    protocol_version: str
    suite_version: str
    implementation_name: str
    artifacts: Artifacts
    cases: list[ProtocolCase]


class AdapterResult(Part, frozen=True):
    id: str
    outcome: Literal["pass", "fail", "skip", "error"]
    failure_kind: str | None = None
    message: str | None = None
    evidence_paths: tuple[str, ...] = ()


class AdapterResults(Document, frozen=True):
    protocol_version: str
    implementation_name: str
    results: list[AdapterResult]
