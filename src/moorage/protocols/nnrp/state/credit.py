"""Credit and backpressure, as the sender sees them."""

from moorage.protocols.nnrp.wire import (
    FlowFlag,
    FlowReason,
    FlowUpdate,
    MessageType,
    Packet,
    PressureLevel,
)

UNLIMITED = 2**32 - 1


class Window:
    """What the peer allows in one scope.

    For a connection or a session, credit counts operations in flight. For an operation, it counts
    the partial results that may still be sent.
    """

    def __init__(self) -> None:
        self.credit = UNLIMITED
        self.is_paused = False
        self.not_before_ms = 0
        self._epoch = 0

    def allows(self, in_use: int, now_ms: int) -> bool:
        return in_use < self.credit and not self.is_paused and now_ms >= self.not_before_ms

    def apply(self, packet: Packet, now_ms: int) -> None:
        meta = packet.meta
        if packet.type is MessageType.FLOW_UPDATE:
            self._apply_flow_update(meta, now_ms)
        elif packet.type is MessageType.CREDIT_UPDATE:
            self.credit = meta.credit_window
            self._hold(PressureLevel.NONE, meta.retry_after_ms, now_ms)
        elif packet.type is MessageType.BACKPRESSURE:
            self.credit = meta.credit_window or self.credit
            self._hold(meta.pressure_level, meta.retry_after_ms, now_ms)
        else:
            self.not_before_ms = now_ms + meta.retry_after_ms

    def _apply_flow_update(self, update: FlowUpdate, now_ms: int) -> None:
        if update.credit_epoch < self._epoch:
            return
        self._epoch = update.credit_epoch
        if update.flow_flags & FlowFlag.CREDIT_VALID:
            credits = (update.connection_credit, update.session_credit, update.operation_credit)
            self.credit = credits[update.scope_kind]
        is_draining = update.flow_flags & FlowFlag.DRAIN_IN_FLIGHT_ONLY
        is_paused = update.update_reason == FlowReason.PAUSE or is_draining
        level = PressureLevel.PAUSED if is_paused else update.backpressure_level
        self._hold(level, update.retry_after_ms, now_ms)

    def _hold(self, level: int, delay_ms: int, now_ms: int) -> None:
        # Hard pressure with a delay ends by itself. Without one it lasts until the next update.
        self.is_paused = level > PressureLevel.HARD or (
            level == PressureLevel.HARD and not delay_ms
        )
        self.not_before_ms = now_ms + delay_ms if delay_ms else 0
