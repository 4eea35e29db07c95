"""The metadata of the packets that steer operations and their flow."""

from typing import Annotated

from moorage.protocols.nnrp.wire.codes import (
    ErrorScope,
    FlowFlag,
    FlowReason,
    FlowScope,
    PressureLevel,
    Role,
)
from moorage.protocols.nnrp.wire.layout import (
    I16,
    U8,
    U16,
    U32,
    U64,
    Bits,
    BodyBytes,
    Layout,
    OneOf,
    Registered,
    ThenReserved,
    layout,
)

UNKNOWN_PERCENT = 0xFFFF
RoleCode = Annotated[U8, Registered(len(Role), open_from=0x80)]
_ReasonCode = Annotated[U16, Registered(9)]
_DropCode = Annotated[U16, Registered(10)]
_StageCode = Annotated[U16, Registered(12, open_from=0x100)]


@layout(32)
class ControlRequest(Layout, frozen=True):
    """CANCEL and ABORT. Operation 0 means every operation of the session."""

    operation_id: U64 = 0
    control_sequence: U64 = 0
    reason_code: _ReasonCode = 0
    source_role: RoleCode = 0
    flags: Annotated[U8, Bits(0x03)] = 0
    diagnostic_bytes: Annotated[BodyBytes, ThenReserved(8)] = 0


@layout(32)
class Scheduling(Layout, frozen=True):
    """PRIORITY_UPDATE, DEADLINE and EXPIRE_AT."""

    operation_id: U64 = 0
    control_sequence: U64 = 0
    priority_class: U16 = 0
    priority_delta: I16 = 0
    deadline_unix_ms: U64 = 0
    flags: Annotated[U32, Bits(0x03)] = 0


@layout(32)
class Supersede(Layout, frozen=True):
    old_operation_id: U64 = 0
    new_operation_id: U64 = 0
    control_sequence: U64 = 0
    drop_reason_code: _DropCode = 0
    flags: Annotated[U16, Bits(0x01)] = 0
    diagnostic_bytes: BodyBytes = 0


@layout(40)
class Budget(Layout, frozen=True):
    """Flag 1 replaces the budget, and flag 2 adds to it."""

    operation_id: U64 = 0
    compute_budget_units: U64 = 0
    memory_budget_bytes: U64 = 0
    bandwidth_budget_bytes: U64 = 0
    token_budget: U32 = 0
    flags: Annotated[U32, Bits(0x03)] = 0


@layout(32)
class Progress(Layout, frozen=True):
    operation_id: U64 = 0
    progress_sequence: U64 = 0
    stage_code: _StageCode = 0
    percent_x100: U16 = 0
    object_id: U64 = 0
    body_bytes: BodyBytes = 0

    def check(self) -> None:
        self._require(self.operation_id, "must name an operation")
        is_percent = self.percent_x100 <= 10_000 or self.percent_x100 == UNKNOWN_PERCENT
        self._require(is_percent, "is over 100%")


@layout(40)
class PartialResult(Layout, frozen=True):
    """Flag 1 marks the last one, and flag 2 one that refers to an object."""

    operation_id: U64 = 0
    result_sequence: U64 = 0
    object_id: U64 = 0
    delta_sequence: U64 = 0
    body_bytes: BodyBytes = 0
    flags: Annotated[U32, Bits(0x03)] = 0

    def check(self) -> None:
        if not (self.operation_id and (self.object_id or (self.body_bytes and self.flags < 2))):
            self._require(False, "needs an operation, and a body or an object")


@layout(32)
class Pressure(Layout, frozen=True):
    """BACKPRESSURE and CREDIT_UPDATE. `flags` is a `PressureScope`."""

    scope_id: U64 = 0
    credit_window: U64 = 0
    pressure_level: Annotated[U16, OneOf(PressureLevel)] = 0
    pressure_reason: Annotated[U16, Registered(9)] = 0
    retry_after_ms: U32 = 0
    flags: Annotated[U32, Bits(0x03), ThenReserved(4)] = 0


@layout(32)
class FlowUpdate(Layout, frozen=True):
    scope_kind: Annotated[U8, OneOf(FlowScope)] = 0
    update_reason: Annotated[U8, OneOf(FlowReason)] = 0
    backpressure_level: Annotated[U8, OneOf(range(3)), ThenReserved(1)] = 0
    connection_credit: U16 = 0
    session_credit: U16 = 0
    operation_credit: Annotated[U16, ThenReserved(2)] = 0
    operation_id: U64 = 0
    retry_after_ms: U32 = 0
    credit_epoch: U32 = 0
    flow_flags: Annotated[U32, Bits(0x0F)] = 0

    def check(self) -> None:
        if self.scope_kind == FlowScope.OPERATION:
            self._require(self.operation_id, "must name an operation")
        else:
            is_session = self.scope_kind == FlowScope.SESSION
            foreign = self.connection_credit if is_session else self.session_credit
            stray = foreign or self.operation_credit or self.operation_id
            self._require(not stray, "sets a field of another scope")
        if self.retry_after_ms:
            self._require(self.flow_flags & FlowFlag.RETRY_AFTER_VALID, "has an unflagged delay")


@layout(16)
class ResultHint(Layout, frozen=True):
    applied_budget_policy: Annotated[U32, OneOf(range(5))] = 0
    congestion_state: Annotated[U32, OneOf(range(4))] = 0
    reason: Annotated[U32, OneOf(range(5))] = 0
    retry_after_ms: U32 = 0


@layout(32)
class Capability(Layout, frozen=True):
    """CAPABILITY_NEGOTIATION and DEGRADE_PROFILE."""

    profile_id: U16 = 0
    capability_count: U16 = 0
    cost_model_id: Annotated[U16, Registered(7)] = 0
    preference_rank: U16 = 0
    limit_bytes: U64 = 0
    limit_units: U64 = 0
    body_bytes: BodyBytes = 0
    flags: Annotated[U32, Bits(0x03)] = 0


@layout(32)
class RouteHint(Layout, frozen=True):
    """ROUTE_HINT and EXECUTION_HINT."""

    operation_id: U64 = 0
    route_id: U32 = 0
    executor_class: Annotated[U16, Registered(9)] = 0
    affinity_class: Annotated[U16, Registered(7)] = 0
    deadline_unix_ms: U64 = 0
    body_bytes: BodyBytes = 0
    flags: Annotated[U32, Bits(0x03)] = 0


@layout(32)
class TraceContext(Layout, frozen=True):
    trace_id: U64 = 0
    span_id: U64 = 0
    parent_span_id: U64 = 0
    stage_code: _StageCode = 0
    flags: Annotated[U16, Bits(0x03)] = 0
    body_bytes: BodyBytes = 0

    def check(self) -> None:
        self._require(self.trace_id and self.span_id, "needs a trace and a span")


@layout(32)
class ResultDropReason(Layout, frozen=True):
    """Flag 1 marks the drop as final, and flag 2 as worth a retry."""

    operation_id: U64 = 0
    result_sequence: U64 = 0
    drop_reason_code: _DropCode = 0
    source_role: RoleCode = 0
    flags: Annotated[U8, Bits(0x03)] = 0
    diagnostic_bytes: Annotated[BodyBytes, ThenReserved(8)] = 0

    def check(self) -> None:
        self._require(self.operation_id and self.drop_reason_code, "needs an operation and a code")


@layout(32)
class RecoverableError(Layout, frozen=True):
    error_code: U32 = 0
    error_scope: Annotated[U32, OneOf(ErrorScope)] = 0
    recovery_action: _ReasonCode = 0
    source_role: RoleCode = 0
    flags: Annotated[U8, Bits(0x03)] = 0
    retry_after_ms: U32 = 0
    related_session_id: U32 = 0
    related_frame_id: U32 = 0
    related_view_id: U32 = 0
    diagnostic_bytes: BodyBytes = 0


@layout(32)
class RetryAfter(Layout, frozen=True):
    scope_id: U64 = 0
    control_sequence: U64 = 0
    retry_after_ms: U32 = 0
    jitter_ms: U32 = 0
    reason_code: _ReasonCode = 0
    source_role: RoleCode = 0
    flags: Annotated[U8, Bits(0x03)] = 0
    diagnostic_bytes: BodyBytes = 0
