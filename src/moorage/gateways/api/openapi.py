"""The OpenAPI document, generated from the operations so that the two cannot drift apart."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, get_args

import msgspec
from starlette.responses import Response

from moorage.core.event_schema import Schema, envelope_schema
from moorage.core.events import PAYLOAD_TYPES, Event
from moorage.core.version import VERSION
from moorage.gateways.api.idempotency import HEADER
from moorage.gateways.api.operations import Operation
from moorage.gateways.api.problems import ErrorReply

_REFERENCE = "#/components/schemas/{name}"
_EVENT = {"$ref": _REFERENCE.format(name="Event")}
_JSON = "application/json"
_KEY = HEADER, "A repeat with the same key gets the first reply, and does nothing more."


def document(operations: Sequence[Operation]) -> Schema:
    used = [t for op in operations for t in (op.types.get("body"), _json_result(op)) if t]
    types = [
        t for t in dict.fromkeys([ErrorReply, *PAYLOAD_TYPES.values(), *used]) if t != list[Event]
    ]
    references, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    schemas = dict(zip(types, references, strict=True))
    # A payload's type is named in the envelope, which the generator cannot know.
    components["Event"] = envelope_schema({name: schemas[t] for name, t in PAYLOAD_TYPES.items()})
    schemas[list[Event]] = {"type": "array", "items": _EVENT}
    paths: dict[str, Schema] = {}
    for operation in operations:
        described = _describe(operation, schemas.__getitem__)
        paths.setdefault(operation.path, {})[operation.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Moorage", "version": VERSION},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _json_result(operation: Operation) -> Any:
    """A handler returns a value to be encoded, a ready `Response`, or either."""
    result = operation.types["return"]
    choices = get_args(result) if Response in get_args(result) else [result]
    return next((choice for choice in choices if choice is not Response), None)


def _describe(operation: Operation, schema_of: Callable[[Any], Schema]) -> Schema:
    summary, _, description = (inspect.getdoc(operation.handler) or "").partition("\n\n")
    content: Schema = {operation.gives: {}} if operation.gives else {}
    if result := _json_result(operation):
        content[_JSON] = {"schema": schema_of(result)}
    failure = {"description": "A failure", "content": {_JSON: {"schema": schema_of(ErrorReply)}}}
    described = {
        "operationId": operation.handler.__name__,
        "summary": summary,
        "description": description,
        "parameters": _parameters(operation),
        "responses": {
            str(operation.status): {"description": "Success", "content": content or {_JSON: {}}},
            "default": failure,
        },
    }
    if body := operation.types.get("body"):
        described["requestBody"] = {"content": {_JSON: {"schema": schema_of(body)}}}
    elif operation.takes:
        described["requestBody"] = {"required": True, "content": {operation.takes: {}}}
    return described


def _parameters(operation: Operation) -> list[Schema]:
    text = {"type": "string"}
    is_remembered = operation.method != "GET" and not operation.handles_key
    parameters: list[Schema] = [
        {"name": name, "in": "path", "required": True, "schema": text}
        for name in re.findall(r"{(\w+)}", operation.path)
    ]
    parameters += [
        {"name": name, "in": "header", "description": description, "schema": text}
        for name, description in (*operation.headers, *([_KEY] if is_remembered else []))
    ]
    if query := operation.types.get("query"):
        [whole] = msgspec.json.schema_components([query])[1].values()
        parameters += [
            {"name": name, "in": "query", "required": name in whole["required"], "schema": schema}
            for name, schema in whole["properties"].items()
        ]
    return parameters
