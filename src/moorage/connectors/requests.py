"""Turning a tool's arguments into an HTTP request whose shape they cannot change."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from msgspec import UNSET, Struct

from moorage.connectors.checks import PLACEHOLDER, has_dot_segment
from moorage.connectors.declaration import Param, Tool
from moorage.core.errors import UsageError
from moorage.core.text import inert_line

_LONGEST_URL = 32_000
_HEADER_VALUE = re.compile("([!-~]([ -~]{0,8000}[!-~])?)?")


class Request(Struct, frozen=True):
    method: str
    url: str
    headers: Mapping[str, str] = {}
    body: bytes = b""

    def text(self) -> str:
        head = [f"{self.method} {self.url}", *(f"{k}: {v}" for k, v in self.headers.items())]
        return "\n".join([*head, "", self.body.decode()] if self.body else head)


def parameters_schema(tool: Tool) -> dict[str, Any]:
    needed = [
        key for key, each in tool.params.items() if each.required or tool.place_of(key) == "path"
    ]
    return {
        "type": "object",
        "properties": {key: _schema_of(param) for key, param in tool.params.items()},
        "required": [key for key in needed if tool.params[key].default is UNSET],
        "additionalProperties": False,
    }


def build(
    base_url: str, headers: Mapping[str, str], tool: Tool, arguments: Mapping[str, Any]
) -> Request:
    """`arguments` are valid by `parameters_schema`."""
    placed: dict[str, dict[str, Any]] = {}
    for key, param in tool.params.items():
        if (value := arguments.get(key, param.default)) is not UNSET:
            placed.setdefault(tool.place_of(key), {})[param.name or key] = value
    template, _, fixed_query = tool.path.partition("?")
    path = PLACEHOLDER.sub(lambda found: _segment(found[1], placed["path"][found[1]]), template)
    if has_dot_segment(path):
        raise UsageError("A value in the path may not have . or .. as a segment.")
    query = "&".join(filter(None, [fixed_query, _pairs(placed.get("query", {}))]))
    url = base_url.rstrip("/") + path + (query and f"?{query}")
    if len(url) > _LONGEST_URL:
        raise UsageError(f"The address would have over {_LONGEST_URL:,} characters.")
    media_type, body = _body(tool, placed)
    given = {name: _header(name, value) for name, value in placed.get("header", {}).items()}
    own = {"content-type": media_type} if media_type else {}
    layers = (own, headers, tool.headers, given)
    merged = {name.lower(): value for layer in layers for name, value in layer.items()}
    return Request(tool.method, url, merged, body)


def json_text(value: Any) -> str:
    """Characters that cannot be seen are escaped, so that what is shown is all there is."""
    text = json.dumps(value, ensure_ascii=False)
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def _schema_of(param: Param) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": param.type}
    choices = {"enum": list(param.enum)} if param.enum else {}
    if param.type == "array":
        schema["items"] = ({"type": param.items} if param.items else {}) | choices
    else:
        schema |= choices
    if param.description:
        schema["description"] = param.description
    if param.default is not UNSET:
        schema["default"] = param.default
    return schema


def _body(tool: Tool, placed: Mapping[str, dict[str, Any]]) -> tuple[str, bytes]:
    if "form" in placed:
        return "application/x-www-form-urlencoded", _pairs(placed["form"]).encode()
    if "document" in placed:
        [value] = placed["document"].values()
    elif any(tool.place_of(key) == "body" for key in tool.params):
        value = placed.get("body", {})
    else:
        return "", b""
    return "application/json", json_text(value).encode()


def _segment(name: str, value: Any) -> str:
    if not (text := ",".join(quote(each, safe="") for each in _texts(name, value))):
        raise UsageError(f"{inert_line(name)} is part of the path, so it cannot be empty.")
    return text


def _pairs(values: Mapping[str, Any]) -> str:
    pairs = [(name, text) for name, value in values.items() for text in _texts(name, value)]
    return urlencode(pairs, quote_via=quote)


def _header(name: str, value: Any) -> str:
    if not _HEADER_VALUE.fullmatch(text := ",".join(_texts(name, value))):
        raise UsageError(f"{name} is a header: one line of ASCII, with no space at either end.")
    return text


def _texts(name: str, value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if any(isinstance(each, list | dict | None) for each in items):
        raise UsageError(f"{inert_line(name)} can hold only text, numbers and booleans.")
    return [each if isinstance(each, str) else json.dumps(each) for each in items]
