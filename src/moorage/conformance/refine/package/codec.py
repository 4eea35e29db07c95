"""Our codec's verdict on a vector. Each schema that a vector may name has a type here."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from moorage.conformance.refine.package.judge import parse
from moorage.conformance.refine.package.vectors import ENVELOPE, HANDSHAKE, REGISTRY_SCHEMA
from moorage.protocols.refine import ProtocolError
from moorage.protocols.refine import messages as m
from moorage.protocols.refine import presentation as p
from moorage.protocols.refine import values as v
from moorage.protocols.refine.discovery import Descriptor

_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"


class _Capability(v.Value, frozen=True):
    id: Annotated[str, Meta(pattern=rf"\A({_LABEL}\.){{3,}}v[1-9][0-9]*\Z", max_length=128)]
    specification: p.Name
    digest: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class _Registry(v.Value, frozen=True):
    schema_version: Literal[1]
    protocol: m.Version
    capabilities: tuple[_Capability, ...]

    def __post_init__(self) -> None:
        v.require(self.protocol == m.VERSION, "the protocol is not 1.0")
        is_unique = v.distinct([each.id for each in self.capabilities])
        v.require(is_unique, "a capability is registered twice", "duplicate-capability-id")


_SHARED: dict[str, Any] = {
    "actionKey": p.ActionKey,
    "appearance/properties/highlight/properties/style": p.HighlightStyle,
    "applyOutcome/oneOf/1/properties/reason": v.Mismatch,
    "applyOutcome/oneOf/2/properties/reason": v.Inability,
    "attribution": p.Attribution,
    "attribution/properties/textDirection": p.Direction,
    "diffRun/properties/kind": p.DiffKind,
    "explanationAttribution": p.ExplanationAttribution,
    "explanationUpdate/oneOf/3/properties/reason": p.Obstacle,
    "hostApplyRequest": v.ApplyRequest,
    "identifier": v.Identifier,
    "interaction/properties/quickApply/properties/activationStyle": p.ActivationStyle,
    "presentationContent": p.Presentation,
    "presentationContent/properties/coverage": p.Coverage,
    "presentationContent/properties/status": p.Status,
    "presentationContent/properties/unavailableReason": p.Outage,
    "presentedSuggestion/properties/kind": p.SuggestionKind,
    "safeInteger": v.Count,
    "sequence": m.SequenceNumber,
    "sourceSnapshot/properties/sourceSyntax": v.Syntax,
    "uint16": m.UInt16,
    "utf16Range": v.Range,
}
SHAPES: dict[str, Any] = {
    HANDSHAKE: m.Hello | m.Welcome | m.Rejected,
    ENVELOPE: m.Command | m.Event,
    REGISTRY_SCHEMA: _Registry,
    "schema/endpoint-descriptor.schema.json": Descriptor,
    "schema/event.schema.json#/$defs/actionRejected/properties/reason": m.Refusal,
    "schema/event.schema.json#/$defs/resyncRequired/properties/reason": m.ResyncReason,
    "schema/event.schema.json#/$defs/fault": m.Fault,
    **{f"schema/shared.schema.json#/$defs/{name}": shape for name, shape in _SHARED.items()},
}


def verdict(data: bytes, schema: str | None, is_frame: bool = False) -> str | None:
    """Why it is invalid, or `None`."""
    try:
        value = parse(data, is_frame)
        if schema:
            m.convert(value, SHAPES[schema])
    except ProtocolError as error:
        return error.reason
    return None
