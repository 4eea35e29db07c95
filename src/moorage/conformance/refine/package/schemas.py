"""As much of JSON Schema as the package uses. It is here because the bundle has no libraries."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from moorage.core.errors import MoorageError

# Each definition that a value matched by `$ref`, with the part of the value that matched it.
Matches = list[tuple[str, Any]]
Check = Callable[[Any, Matches], bool]

_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}
_ANNOTATIONS = {"$schema", "$id", "$defs", "$comment", "title", "description"}


class SchemaError(MoorageError):
    code = "refine_package"


def _same(left: Any, right: Any) -> bool:
    return type(left) is type(right) and bool(left == right)


def _are_unique(items: list[Any]) -> bool:
    return len({json.dumps(item, sort_keys=True) for item in items}) == len(items)


# For each keyword that needs no other schema: the type that it is about, and its test.
_ASSERTIONS: Mapping[str, tuple[type, Callable[[Any, Any], object]]] = {
    "type": (object, lambda name, value: type(value) is _TYPES[name]),
    "const": (object, _same),
    "enum": (object, lambda choices, value: any(_same(each, value) for each in choices)),
    "minimum": (int, lambda least, value: value >= least),
    "maximum": (int, lambda most, value: value <= most),
    "minLength": (str, lambda least, value: len(value) >= least),
    "maxLength": (str, lambda most, value: len(value) <= most),
    # In Python, `$` also matches before a final line feed.
    "pattern": (str, lambda pattern, value: re.search(re.sub(r"\$\Z", r"\\Z", pattern), value)),
    "minItems": (list, lambda least, value: len(value) >= least),
    "maxItems": (list, lambda most, value: len(value) <= most),
    "uniqueItems": (list, lambda wanted, value: not wanted or _are_unique(value)),
    "required": (dict, lambda names, value: all(name in value for name in names)),
}


class Schemas:
    """Documents by their file names. A keyword that is not implemented is an error."""

    def __init__(self, documents: Mapping[str, Any]) -> None:
        self._documents = documents
        self._checks: dict[str, Check] = {}
        for name in documents:
            self._resolve(name)

    def matches(self, reference: str, value: Any) -> Matches | None:
        """`None` if the value is not valid. `reference` is like `FILE` or `FILE#/$defs/NAME`."""
        found: Matches = []
        try:
            return found if self._resolve(reference)(value, found) else None
        except (KeyError, TypeError, RecursionError, re.error):
            raise SchemaError(f"The schema {reference} is malformed.") from None

    def _resolve(self, reference: str) -> Check:
        if reference not in self._checks:
            file, _, pointer = reference.partition("#")
            name = pointer.rpartition("/")[2] or file

            def check(value: Any, found: Matches) -> bool:
                found.append((name, value))
                return compiled(value, found)

            self._checks[reference] = check  # First, since a schema may refer to itself.
            try:
                schema = self._documents[file]
                for key in pointer.split("/")[1:]:
                    schema = schema[int(key) if isinstance(schema, list) else key]
                compiled = self._compile(schema, file)
            except (LookupError, TypeError, ValueError, AttributeError):
                raise SchemaError(f"The schema {reference} is missing or malformed.") from None
        return self._checks[reference]

    def _compile(self, schema: Any, file: str) -> Check:
        keywords = [each for each in schema if each not in _ANNOTATIONS]
        checks = [self._keyword(keyword, schema[keyword], file) for keyword in keywords]
        return lambda value, found: all(check(value, found) for check in checks)

    def _keyword(self, keyword: str, given: Any, file: str) -> Check:
        if keyword in _ASSERTIONS:
            kind, test = _ASSERTIONS[keyword]
            return lambda value, _: not isinstance(value, kind) or bool(test(given, value))
        if keyword == "$ref":
            return self._resolve(file + given if given.startswith("#") else given)
        if keyword == "not":
            forbidden = self._compile(given, file)
            return lambda value, _: not forbidden(value, [])
        if keyword == "items":
            item = self._compile(given, file)
            return lambda value, found: (
                not isinstance(value, list) or all(item(each, found) for each in value)
            )
        if keyword == "properties":
            members = {name: self._compile(schema, file) for name, schema in given.items()}
            return lambda value, found: (
                not isinstance(value, dict)
                or all(
                    check(value[name], found) for name, check in members.items() if name in value
                )
            )
        if keyword in ("allOf", "anyOf", "oneOf"):
            return _combined(keyword, [self._compile(schema, file) for schema in given])
        raise SchemaError(f"The schema {file} uses {keyword!r}, which this runner does not know.")


def _combined(keyword: str, branches: list[Check]) -> Check:
    def check(value: Any, found: Matches) -> bool:
        passed = 0
        for branch in branches:
            before = len(found)
            if branch(value, found):
                passed += 1
            else:
                del found[before:]
        if keyword == "allOf":
            return passed == len(branches)
        return passed == 1 if keyword == "oneOf" else passed > 0

    return check
