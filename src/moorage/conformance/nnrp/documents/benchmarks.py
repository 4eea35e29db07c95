"""The plan and the results of a benchmark command."""

from typing import Literal

from moorage.conformance.nnrp.documents.base import Artifacts, Count, Document, Part


class Workload(Part, frozen=True):
    operation: str
    payload: str
    transport: str | None = None
    iterations: Count | None = None
    warmup_iterations: Count | None = None
    duration_seconds: Count | None = None


class Benchmark(Part, frozen=True):
    id: str
    category: Literal["latency", "throughput"]
    feature: str
    required_capabilities: list[str]
    description: str
    workload: Workload


class BenchmarkPlan(Document, frozen=True):
    protocol_version: str
    suite_version: str
    implementation_name: str
    artifacts: Artifacts
    scenarios: list[Benchmark]


class Environment(Part, frozen=True):
    os: str
    arch: str
    sdk_commit: str | None = None
    nnrp_rs_artifact: str | None = None
    host_runtime: str | None = None
    cpu: str | None = None
    notes: str | None = None


class Sample(Part, frozen=True):
    value: float
    unit: str


class BenchmarkResult(Part, frozen=True):
    id: str
    outcome: Literal["measured", "skip", "error"]
    samples: tuple[Sample, ...] = ()
    metrics: dict[str, int | float | None] | None = None
    message: str | None = None
    evidence_paths: tuple[str, ...] = ()


class BenchmarkResults(Document, frozen=True):
    protocol_version: str
    implementation_name: str
    environment: Environment
    results: list[BenchmarkResult]
