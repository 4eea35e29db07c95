"""The JSON Schema of an event, generated from the types."""

from typing import Any

import msgspec

from moorage.core.events import PAYLOAD_TYPES, PROTOCOL_VERSION

Schema = dict[str, Any]


def envelope_schema(payload_schemas: dict[str, Schema]) -> Schema:
    """The closed union, given a schema or a reference for each type's `data`."""
    return {
        "title": "Event",
        "type": "object",
        "required": ["v", "seq", "session", "turn", "type", "at", "data"],
        "properties": {
            "v": {"const": PROTOCOL_VERSION},
            "seq": {"type": "integer", "minimum": 1},
            "session": {"type": "string"},
            "turn": {"type": ["string", "null"]},
            "type": {"enum": list(payload_schemas)},
            "at": {"type": "string", "format": "date-time"},
            "data": {"type": "object"},
        },
        "oneOf": [
            {"properties": {"type": {"const": name}, "data": schema}}
            for name, schema in payload_schemas.items()
        ],
    }


def event_schema() -> Schema:
    """A schema that stands alone."""
    references, definitions = msgspec.json.schema_components(PAYLOAD_TYPES.values())
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **envelope_schema(dict(zip(PAYLOAD_TYPES, references, strict=True))),
        "$defs": definitions,
    }
