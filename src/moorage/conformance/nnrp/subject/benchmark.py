"""Moorage's benchmark command."""

import platform
import time
from collections.abc import Awaitable, Callable

from moorage.conformance.nnrp.documents.base import schema_url
from moorage.conformance.nnrp.documents.benchmarks import (
    Benchmark,
    BenchmarkPlan,
    BenchmarkResult,
    BenchmarkResults,
    Environment,
    Workload,
)
from moorage.conformance.nnrp.subject.checks.bench import Bench
from moorage.core.errors import MoorageError
from moorage.protocols import nnrp
from moorage.protocols.nnrp import state, wire
from moorage.protocols.nnrp.wire.layout import Layout

Work = Callable[[], object]
_TENSOR = nnrp.Tensor.of(bytes(4096))


async def run_benchmarks(plan: BenchmarkPlan, scale: float = 1) -> BenchmarkResults:
    """`scale` multiplies each workload's iterations and duration."""
    runtime = f"{platform.python_implementation()} {platform.python_version()}"
    notes = None if scale == 1 else f"Workloads scaled by {scale:g}."
    return BenchmarkResults(
        plan.protocol_version,
        plan.implementation_name,
        Environment(
            platform.system().lower(), platform.machine(), host_runtime=runtime, notes=notes
        ),
        [await _run(scenario, scale) for scenario in plan.scenarios],
        schema=schema_url("benchmark-results"),
    )


async def _run(scenario: Benchmark, scale: float) -> BenchmarkResult:
    bench, load = Bench(), scenario.workload
    try:
        async with bench.cleanup:
            if (work := await _prepare(bench, load)) is None:
                return BenchmarkResult(scenario.id, "skip", message="The workload is unknown.")
            await _time(work, (load.warmup_iterations or 0) * scale, 0)
            seconds = (load.duration_seconds or 0) * scale
            times = sorted(await _time(work, (load.iterations or 0) * scale, seconds))
    except MoorageError as error:
        return BenchmarkResult(scenario.id, "error", message=str(error))
    metrics = {f"p{rank}_us": times[len(times) * rank // 100] * 1e6 for rank in (50, 95, 99)}
    rate = len(times) / sum(times)
    return BenchmarkResult(
        scenario.id, "measured", metrics={**metrics, "throughput_ops_per_sec": rate}
    )


async def _time(work: Work, count: float, seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < max(count, 1) or time.perf_counter() < end:
        began = time.perf_counter()
        if isinstance(outcome := work(), Awaitable):
            await outcome
        times.append(time.perf_counter() - began)
    return times


async def _prepare(bench: Bench, load: Workload) -> Work | None:
    match load.operation, load.transport:
        case "header_encode_decode", _:
            header = wire.Header(wire.MessageType.PING)
            return lambda: wire.Header.decode(header.encode())
        case "metadata_encode_decode", _:
            return _codec(wire.SessionOpen(profile_id=2), wire.SessionOpenAck(session_id=1))
        case "submit_result_metadata_encode_decode", _:
            return _codec(wire.FrameSubmit(operation_id=1), wire.ResultPush())
        case "typed_payload_pack_unpack", _:
            return lambda: nnrp.Payload.of_tensors(_TENSOR).tensors()
        case "runtime_probe", _:
            return lambda: [nnrp.Provider.built_in(each) for each in wire.Transport]
        case "session_lifecycle", _:
            return _session_lifecycle()
        case "submit_result_loop", _:
            session = await bench.session(profile=wire.Profile.TENSOR)
            return lambda: session.call(nnrp.Payload.of_tensors(_TENSOR))
        case "transport_loopback", "tcp" | "quic":
            route = await bench.serve(transport="tcp" if load.transport == "tcp" else "quic")
            session = await (await bench.connect(route)).open_session()
            return lambda: session.call(bytes(64))
    return None


def _codec(*structures: Layout) -> Work:
    return lambda: [each.decode(each.encode()) for each in structures]


def _session_lifecycle() -> Work:
    limits = nnrp.Limits()
    client, server = state.ClientMachine(limits), state.ServerMachine(state.Admission(limits))

    def exchange() -> None:
        for sender, receiver in ((client, server), (server, client)):
            for data in sender.take_outgoing():
                assert isinstance(data, bytes)
                receiver.receive(wire.Packet.decode(data), 0)
            receiver.events.clear()

    def open_and_close() -> None:
        client.open_session()
        exchange()
        client.close_session(next(iter(client.sessions.values())), 0)
        exchange()

    client.hello()
    exchange()
    return open_and_close
