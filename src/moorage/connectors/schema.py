"""The JSON Schema of a declaration, generated from the types."""

from typing import Any

import msgspec

from moorage.connectors.declaration import KINDS


def declaration_schema() -> dict[str, Any]:
    references, definitions = msgspec.json.schema_components(KINDS.values())
    for reference in references:
        definitions[reference["$ref"].rpartition("/")[2]]["properties"]["$schema"] = {}
    # A chain and not a union, so that an editor reports the fault within the right kind.
    *marked, (_, choice) = zip(KINDS, references, strict=True)
    for mark, reference in reversed(marked):
        choice = {"if": {"required": [mark]}, "then": reference, "else": choice}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Declaration",
        **choice,
        "$defs": definitions,
    }
