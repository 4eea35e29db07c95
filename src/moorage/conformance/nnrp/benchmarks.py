"""The nine benchmark scenarios, which no baseline file lists, and checking their results."""

from moorage.conformance.nnrp.documents.base import (
    Artifacts,
    paired,
    require,
    require_same,
    schema_url,
)
from moorage.conformance.nnrp.documents.baseline import Capabilities, ProtocolManifest
from moorage.conformance.nnrp.documents.benchmarks import (
    Benchmark,
    BenchmarkPlan,
    BenchmarkResults,
    Workload,
)
from moorage.conformance.nnrp.gate import Reported, Tally, tally

_SESSIONS, _TENSORS = "session.open_close", "frame_submit.tensor.inline"
_RESULTS = f"{_TENSORS} result_push.basic"
_BYTE_COUNTS = ("peak_memory_bytes", "gc_alloc_bytes")
_OPTIONAL = (*_BYTE_COUNTS, "p50_us", "p95_us", "p99_us", "throughput_ops_per_sec", "cpu_percent")


def _latency(name: str, feature: str, needs: str, work: str, what: str) -> Benchmark:
    operation, payload = work.split()
    workload = Workload(operation, payload, iterations=100_000, warmup_iterations=10_000)
    label, text = f"l4.{name}.latency", f"The time to {what}."
    return Benchmark(label, "latency", f"benchmark.{feature}", needs.split(), text, workload)


def _throughput(name: str, feature: str, needs: str, work: str, where: str) -> Benchmark:
    operation, payload, *transport = work.split()
    workload = Workload(operation, payload, next(iter(transport), None), None, 1_000, 10)
    label, text = f"l4.{name}.throughput", f"Round trips a second, {where}."
    return Benchmark(label, "throughput", f"benchmark.{feature}", needs.split(), text, workload)


SCENARIOS = (
    _latency(
        "header.encode_decode",
        "header",
        "",
        "header_encode_decode l0_header",
        "write a header and read it back",
    ),
    _latency(
        "metadata.session_open_ack",
        "metadata",
        _SESSIONS,
        "metadata_encode_decode session_open_ack",
        "write and read the metadata of an opening",
    ),
    _latency(
        "metadata.submit_result",
        "metadata.submit_result",
        _RESULTS,
        "submit_result_metadata_encode_decode frame_submit_result_push",
        "write and read the metadata of a submit and its result",
    ),
    _latency(
        "typed_payload.tensor_pack_unpack",
        "typed_payload.tensor",
        _TENSORS,
        "typed_payload_pack_unpack tensor_descriptor_plus_payload",
        "put a tensor in a body and take it out",
    ),
    _latency(
        "runtime.probe",
        "runtime_probe",
        "",
        "runtime_probe version_capability_query",
        "ask the library what it supports",
    ),
    _latency(
        "session.lifecycle",
        "session_lifecycle",
        _SESSIONS,
        "session_lifecycle open_close_loop",
        "open and close a session within one process",
    ),
    _throughput(
        "submit_result.inline_tensor",
        "submit_result",
        _RESULTS,
        "submit_result_loop inline_tensor_4k",
        "each with a tensor of 4 KiB",
    ),
    *(
        _throughput(
            f"transport.{name}.loopback",
            f"transport.{name}",
            f"transport.{name}",
            f"transport_loopback request_result_stream {name}",
            f"on {name.upper()} over loopback",
        )
        for name in ("tcp", "quic")
    ),
)


def plan_benchmarks(
    manifest: ProtocolManifest, claims: Capabilities, artifacts: Artifacts
) -> BenchmarkPlan:
    require_same(manifest, claims, "protocol_version")
    return BenchmarkPlan(
        manifest.protocol_version,
        manifest.suite_version,
        claims.implementation_name,
        artifacts,
        [each for each in SCENARIOS if set(each.required_capabilities) <= set(claims.supports)],
        schema=schema_url("benchmark-execution-plan"),
    )


def validate_benchmarks(plan: BenchmarkPlan, report: BenchmarkResults) -> Tally:
    require_same(plan, report, "protocol_version", "implementation_name")
    paired(plan.scenarios, report.results)
    for index, result in enumerate(report.results):
        place, has_figures = f"$.results[{index}]", result.metrics is not None or result.samples
        require(
            result.outcome != "measured" or has_figures,
            f"`{place}` is measured, so it needs metrics or samples.",
        )
        for name, value in (result.metrics or {}).items():
            is_count = name not in _BYTE_COUNTS or (isinstance(value, int) and value >= 0)
            is_sound = name in _OPTIONAL if value is None else is_count
            require(is_sound, f"`{place}.metrics.{name}` cannot be {value}.")
    labels = {"measured": "measured", "skip": "skipped", "error": "error"}
    return tally(
        "scenarios", labels, (Reported(r.id, "optional", r.outcome) for r in report.results)
    )
