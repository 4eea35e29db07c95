"""Reading a tool's arguments from a command line, by the types in its JSON Schema."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from moorage.core.connector import ConnectorTool
from moorage.core.errors import UsageError
from moorage.core.text import inert_line, listed

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_DEEPEST = 64


@dataclass
class Flags:
    """Standard input holds the value of `piped`, or else an object of arguments if `is_piped`."""

    tool: ConnectorTool
    values: dict[str, Any] = field(default_factory=dict)
    is_piped: bool = False
    piped: str | None = None
    save_to: str = ""
    wants_help: bool = False

    def arguments(self, standard_input: bytes) -> dict[str, Any]:
        if not self.is_piped:
            return self.values
        try:
            text = standard_input.decode("utf-8-sig")
        except UnicodeError:
            raise UsageError("Standard input is not UTF-8 text.") from None
        if self.piped is not None:
            self.take(self.piped, text)
            return self.values
        if not isinstance(given := _json(text.strip() or "{}"), dict):
            raise UsageError(f"Standard input is not one JSON object, at most {_DEEPEST} deep.")
        return given | self.values

    def take(self, name: str, text: str) -> None:
        schema = properties_of(self.tool).get(name, {})
        if "array" in types_of(schema):
            whole = _json(text)
            more = whole if isinstance(whole, list) else [_typed(text, _items_of(schema))]
            self.values.setdefault(name, []).extend(more)
        elif name in self.values:
            raise UsageError(f"--{inert_line(name)} is given twice.")
        else:
            self.values[name] = _typed(text, schema)


def read_flags(tool: ConnectorTool, words: list[str]) -> Flags:
    flags, properties = Flags(tool), properties_of(tool)
    flags.is_piped = not words and bool(tool.parameters.get("required"))
    rest = [_checked(word) for word in reversed(words)]
    while rest:
        word = rest.pop()
        flag, has_value, value = word.partition("=")
        name = _name_of(flag, properties)
        if word == "-":
            _pipe(flags, None)
        elif name is None and word in ("-h", "--help"):
            flags.wants_help = True
        elif name is None and flag in ("-o", "--output"):
            flags.save_to = value if has_value else _next(rest, flag)
        elif name is None:
            known = listed([f"--{each}" for each in properties], 30) or "no flags"
            raise UsageError(f"{inert_line(flag[:80])} is not a flag.", f"This tool takes {known}.")
        elif has_value:
            flags.take(name, value)
        elif "boolean" in types_of(properties[name]) and (not rest or rest[-1].startswith("-")):
            flags.take(name, "true")
        elif (value := _next(rest, flag)) == "-":
            _pipe(flags, name)
        else:
            flags.take(name, value)
    return flags


def properties_of(tool: ConnectorTool) -> Mapping[str, Any]:
    properties = tool.parameters.get("properties")
    return properties if isinstance(properties, Mapping) else {}


def types_of(schema: Any) -> list[str]:
    """Empty if the schema does not say. A server's schema may be anything at all."""
    named = (branch.get("type") for branch in _branches(schema))
    types = (kind for each in named for kind in (each if isinstance(each, list) else [each]))
    return [kind for kind in types if isinstance(kind, str) and kind != "null"]


def _branches(schema: Any) -> list[Mapping[str, Any]]:
    if not isinstance(schema, Mapping):
        return []
    union = schema.get("anyOf") or schema.get("oneOf")
    return [b for b in [schema, *(union if isinstance(union, list) else [])] if hasattr(b, "get")]


def _items_of(schema: Any) -> Any:
    return next((branch["items"] for branch in _branches(schema) if "items" in branch), {})


def _name_of(flag: str, properties: Mapping[str, Any]) -> str | None:
    if not flag.startswith("--"):
        return None
    if flag[2:] in properties:
        return flag[2:]
    spellings = {name.replace("_", "-").lower(): name for name in properties}
    return spellings.get(flag[2:].replace("_", "-").lower())


def _typed(text: str, schema: Any) -> Any:
    """Text that does not fit stays text, and the check against the schema then names it."""
    types = types_of(schema)
    if "string" in types:
        return text
    if "boolean" in types and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    return text if (value := _json(text)) is None else value


def _json(text: str) -> Any:
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    level = [value]
    for _ in range(_DEEPEST):
        nested = (
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        )
        level = [inner for each in nested for inner in each]
    return None if level else value


def _next(rest: list[str], flag: str) -> str:
    if not rest:
        raise UsageError(f"{inert_line(flag)} needs a value.")
    return rest.pop()


def _pipe(flags: Flags, name: str | None) -> None:
    if flags.is_piped:
        raise UsageError("Standard input can be read only once.")
    flags.is_piped, flags.piped = True, name


def _checked(word: str) -> str:
    try:
        word.encode()
    except UnicodeError:
        raise UsageError(f"The argument {json.dumps(word[:80])} is not UTF-8 text.") from None
    return word
