"""Capability tokens. No document gives their encoding: this is the one seen on the wire."""

from collections.abc import Iterable

from moorage.protocols.nnrp.errors import MalformedError
from moorage.protocols.nnrp.wire.layout import Bytes

CAPABILITIES = frozenset(
    {
        "cache.reference",
        "control.budget_update",
        "control.cancel_abort",
        "control.capability_costs",
        "control.credit_backpressure",
        "control.deadline_expire",
        "control.degrade_profile",
        "control.priority_update",
        "control.progress_partial",
        "control.recoverable_error",
        "control.result_drop_reason",
        "control.route_execution_hint",
        "control.supersede",
        "control.trace_context",
        "object.cost",
        "object.delta",
        "object.lifecycle",
        "object.ownership",
    }
)


def encode_tokens(tokens: Iterable[str]) -> bytes:
    encoded = sorted(token.encode() for token in tokens)
    return b"".join(len(token).to_bytes(2, "little") + token for token in encoded)


def decode_tokens(body: Bytes, count: int) -> frozenset[str]:
    tokens, start = list[str](), 0
    while len(tokens) < count and start < len(body):
        end = start + 2 + int.from_bytes(body[start : start + 2], "little")
        tokens.append(str(body[start + 2 : end], "utf-8", "replace"))
        start = end
    if (len(tokens), start) != (count, len(body)):
        raise MalformedError(f"The body is not a list of {count} capabilities.")
    return frozenset(tokens)
