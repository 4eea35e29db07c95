"""From a document to a declaration, forgiving how it was typed and naming what is wrong."""

import difflib
import re
import shlex
from typing import Any, get_args

import msgspec
from msgspec import inspect

from moorage.connectors import declaration as parts
from moorage.connectors.checks import Fault, check
from moorage.connectors.declaration import KINDS, Declaration
from moorage.connectors.documents import Document, Keys
from moorage.core.text import inert_line

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SHAPES = {
    get_args(annotated)[1].pattern: words
    for annotated, words in (
        (parts.Name, "lower-case letters, digits, _ and -, with a letter first"),
        (parts.ToolName, "letters, digits, _, . and -"),
        (parts.SecretName, "the name of a secret or variable, such as TRACKER_TOKEN, not a value"),
        (parts.HeaderName, "a header's name, such as X-Api-Key"),
        (parts.HeaderValue, "one line of ASCII"),
        (parts.Url, "an http:// or https:// address with no user, password, space or #"),
        (parts.PathTemplate, "a path that begins with /, with no space, \\ or #"),
    )
}


def read_declaration(document: Document) -> Declaration:
    try:
        if not isinstance(document.value, dict):
            raise Fault((), "it is not a mapping.", "A declaration begins like `name: tracker`.")
        given = {_key(key): value for key, value in document.value.items()}
        if "openapi" in given or "swagger" in given:
            raise Fault((), "it is an OpenAPI document.", "Use `moorage connector openapi`.")
        kind = next((kind for mark, kind in KINDS.items() if mark in given), parts.HttpService)
        if isinstance(command := given.get("mcp_command"), str):
            given["mcp_command"] = _words(command)
        if isinstance(name := given.get("name"), str):
            given["name"] = name.lower()
        if len(given) < len(document.value):
            raise Fault((), "a key is there twice, in two spellings.", "Remove one.")
        given.pop("$schema", None)
        declaration: Declaration = msgspec.convert(
            _tidied(given, inspect.type_info(kind), ()), kind
        )
        check(declaration)
    except Fault as fault:
        raise document.fault(*fault.args) from None
    except msgspec.ValidationError as error:
        raise document.fault((), f"{error}.", "See docs/connectors.md.") from None
    return declaration


def _tidied(value: Any, kind: inspect.Type, keys: Keys) -> Any:
    """msgspec's own errors leave out the keys of mappings, so the walk is made here."""
    match kind:
        case inspect.UnionType():
            options = [each for each in kind.types if not isinstance(each, inspect.NoneType)]
            if isinstance(options[0], inspect.StructType) and options[0].tag:
                return _tagged(value, options, keys)
            return _tidied(value, options[0], keys) if len(options) == 1 else _scalar(value, keys)
        case inspect.StructType():
            return _members(_mapping(value, keys), kind, keys)
        case inspect.DictType():
            if kind.min_length and not value:
                raise Fault(keys, "it is empty.", "Declare at least one.")
            return {
                _tidied(key, kind.key_type, (*keys, key)): _tidied(v, kind.value_type, (*keys, key))
                for key, v in _mapping(value, keys).items()
            }
        case inspect.VarTupleType():
            items = value if isinstance(value, list) else [value]
            if kind.min_length and not items:
                raise Fault(keys, "it is empty.", "Give at least one item.")
            return [_tidied(each, kind.item_type, (*keys, n)) for n, each in enumerate(items)]
        case inspect.LiteralType():
            return _one_of(value, kind.values, keys)
        case inspect.BoolType():
            return _TRUTHS[_one_of(value, tuple(_TRUTHS), keys)]
        case inspect.StrType():
            return _text(value, kind, keys)
        case inspect.IntType() | inspect.FloatType():
            return _number(value, kind, keys)
    return value


def _members(given: dict[str, Any], kind: inspect.StructType, keys: Keys) -> dict[str, Any]:
    fields = {each.encode_name: each for each in kind.fields}
    tidy: dict[str, Any] = {}
    for written, value in given.items():
        key = _key(written)
        if key == kind.tag_field:
            tidy[key] = kind.tag
        elif key not in fields:
            near = difflib.get_close_matches(key, fields, 1)
            remedy = f"Did you mean {near[0]}?" if near else f"Use {', '.join(fields) or 'none'}."
            raise Fault((*keys, written), "there is no such key.", remedy)
        elif key in tidy:
            raise Fault((*keys, written), "it is there twice, in two spellings.", "Remove one.")
        elif value is not None:
            tidy[key] = _tidied(value, fields[key].type, (*keys, key))
    if missing := [key for key, each in fields.items() if each.required and key not in tidy]:
        raise Fault(keys, f"{missing[0]} is missing.", "Add it.")
    return tidy


def _tagged(value: Any, options: list[Any], keys: Keys) -> dict[str, Any]:
    given = {"type": value} if isinstance(value, str) else _mapping(value, keys)
    kinds = {option.tag: option for option in options}
    tag = next((each for key, each in given.items() if _key(key) == "type"), None)
    return _members(given, kinds[_one_of(tag, tuple(kinds), (*keys, "type"))], keys)


def _mapping(value: Any, keys: Keys) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise Fault(keys, "it is not a mapping.", "Write it as keys and values.")
    return value or {}


def _one_of(value: Any, choices: tuple[Any, ...], keys: Keys) -> Any:
    for choice in choices:
        if _key(str(choice)) == _key(str(value)):
            return choice
    cause = "it is missing." if value is None else f"{inert_line(str(value)[:40])} is not known."
    raise Fault(keys, cause, f"Choose from {', '.join(sorted(map(str, choices)))}.")


def _text(value: Any, kind: inspect.StrType, keys: Keys) -> str:
    text = (
        str(_scalar(value, keys)).lower() if isinstance(value, bool) else str(_scalar(value, keys))
    )
    if kind.pattern == get_args(parts.Url)[1].pattern:
        text = re.sub(r"(?i)^\s*https?:", lambda scheme: scheme[0].lower(), text)
    if kind.pattern and keys[-1] != "prefix":
        text = text.strip()
    # The value is not repeated, since it may be a secret put where its name belongs.
    if (kind.pattern and not re.fullmatch(kind.pattern, text)) or (kind.min_length and not text):
        shape = _SHAPES.get(kind.pattern, "text that is not empty and has no colon")
        raise Fault(keys, "it does not have the right form.", f"Use {shape}.")
    return text


def _scalar(value: Any, keys: Keys) -> Any:
    if isinstance(value, dict | list | None):
        raise Fault(keys, "it is not a single value.", "If it is text, put it in quotes.")
    return value


def _number(value: Any, kind: inspect.IntType | inspect.FloatType, keys: Keys) -> float:
    wanted, is_whole = (int, True) if isinstance(kind, inspect.IntType) else (float, False)
    least = f"above {kind.gt}" if kind.ge is None else f"from {kind.ge}"
    remedy = f"Use a {'whole ' * is_whole}number {least}, up to {kind.le:,}."
    try:
        number: float = msgspec.convert(value, wanted, strict=False)
    except msgspec.ValidationError:
        raise Fault(keys, "it is not a number.", remedy) from None
    if not (number <= (kind.le or 0) and (number > 0 if kind.ge is None else number >= kind.ge)):
        raise Fault(keys, "it is out of range.", remedy)
    return number


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        raise Fault(("mcp_command",), "a quote is not closed.", "Write it as a list.") from None


def _key(written: str) -> str:
    """Let `Base-URL` and `baseUrl` mean `base_url`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", written.strip())
    return re.sub("[- ]", "_", spaced.lower())
