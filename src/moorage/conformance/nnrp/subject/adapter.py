"""Moorage's capability manifest, and its adapter for the protocol baselines."""

import asyncio

from moorage.conformance.engine.failures import Failure
from moorage.conformance.nnrp.documents.base import Refused, schema_url
from moorage.conformance.nnrp.documents.baseline import (
    AdapterPlan,
    AdapterResult,
    AdapterResults,
    Capabilities,
    ProtocolCase,
)
from moorage.conformance.nnrp.subject.checks import control, layouts, payloads, sessions, storage
from moorage.conformance.nnrp.subject.checks.bench import Bench
from moorage.protocols.nnrp.state import CAPABILITIES

CHECKS = layouts.checks | sessions.checks | payloads.checks | control.checks | storage.checks
_CASE_SECONDS = 30
_ALWAYS = {"cache.lifecycle", "payload.typed", "transport.tcp", "transport.quic"}
_SINCE_PREVIEW3 = _ALWAYS | {
    "frame_submit.tensor.inline",
    "handshake.basic",
    "result_push.basic",
    "session.open_close",
    "session.resume",
}
# Only what a mandatory or an optional case can show. These two have experimental cases alone.
_UNSHOWN = {"control.supersede", "control.recoverable_error"}
_CLAIMS = {
    "nnrp-1-preview2": _ALWAYS
    | {
        "body_region.prelude",
        "control.client_hello",
        "control.session_patch_ack",
        "flow_update",
        "frame_submit.mixed",
        "object_reference.cache",
        "payload.tensor",
        "result_hint",
        "result_push.partial",
        "result_push.stale_reuse",
        "transport.probe",
    },
    "nnrp-1-preview3": _SINCE_PREVIEW3
    | {
        "operation.cancel_scope",
        "operation.lifecycle",
        "profile.token",
        "schema.registry",
        "session.multi_session",
    },
    "nnrp-1-preview4": _SINCE_PREVIEW3 | {"flow_update"} | (CAPABILITIES - _UNSHOWN),
}
VERSIONS = tuple(_CLAIMS)


def capabilities(version: str) -> Capabilities:
    if version not in _CLAIMS:
        raise Refused(f"Moorage claims nothing of {version}.", f"Use: {', '.join(VERSIONS)}.")
    supports = sorted(_CLAIMS[version])
    return Capabilities("moorage", version, supports, schema=schema_url("capability-manifest"))


async def run_adapter(plan: AdapterPlan) -> AdapterResults:
    results = [await _run(case, plan.protocol_version) for case in plan.cases]
    schema = schema_url("adapter-case-results")
    return AdapterResults(plan.protocol_version, "moorage", results, schema=schema)


async def _run(case: ProtocolCase, version: str) -> AdapterResult:
    if case.id not in CHECKS:
        return AdapterResult(case.id, "skip", "not_implemented", "Moorage has no such check.")
    bench = Bench(version)
    bench.parameters = case.parameters
    try:
        async with bench.cleanup, asyncio.timeout(_CASE_SECONDS):
            await CHECKS[case.id](bench)
    except Failure as failure:
        return AdapterResult(case.id, "fail", "assertion_failed", str(failure))
    except Exception as error:  # One broken case must not cost the others their results.
        return AdapterResult(case.id, "error", type(error).__name__, str(error))
    return AdapterResult(case.id, "pass")
