"""Compiling JSON Schemas. A schema may refer to others that are given, and nothing is fetched."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urljoin

import jsonschema
import pydantic_core
from jsonschema.protocols import Validator
from jsonschema_specifications import REGISTRY as META_SCHEMAS  # type: ignore[import-untyped]
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

Schema = Mapping[str, Any]

__all__ = ["SchemaSet", "Validator", "compile_schema"]

_MALFORMED = (AttributeError, TypeError, RecursionError, re.error)


class SchemaSet:
    """Schemas by their URI, which may refer to each other."""

    def __init__(self, schemas: Mapping[str, Schema]) -> None:
        self._schemas = schemas
        self._registry = META_SCHEMAS
        for uri, schema in schemas.items():
            with suppress(*_MALFORMED):  # `compile` says what is wrong with it.
                self._registry = self._registry.with_resource(uri, _resource(schema)).crawl()

    def compile(self, uri: str, *, check_formats: bool = False) -> Validator:
        """Raises `ValueError`, of one line, if the schema or one that it refers to is unsound."""
        schema, registry = self._schemas[uri], self._registry
        try:
            dialect: Any = jsonschema.validators.validator_for(
                schema, jsonschema.Draft202012Validator
            )
            dialect.check_schema(schema, format_checker=None)
            base = urljoin(uri, registry[uri].id() or "")
            _check_references(registry[uri], registry.resolver(base), set())
        except jsonschema.SchemaError as error:
            raise ValueError(error.message.partition("\n")[0]) from None
        except Unresolvable as error:
            raise ValueError(f"{error.ref} is not among the schemas") from None
        except (KeyError, *_MALFORMED) as error:
            raise ValueError(f"It is not a schema: {error}") from None
        formats = dialect.FORMAT_CHECKER if check_formats else None
        validator: Validator = _extended(dialect)(
            {"$ref": base}, registry=registry, format_checker=formats
        )
        return validator


def compile_schema(schema: Schema, *, check_formats: bool = False) -> Validator:
    """One that stands alone."""
    uri = "file:///schema"
    return SchemaSet({uri: schema}).compile(uri, check_formats=check_formats)


def _resource(schema: Schema) -> Resource[Any]:
    # At a `$schema`, jsonschema would go back to its own class, and so to its own `pattern`.
    rest = {key: value for key, value in schema.items() if key != "$schema"}
    return specification_with(schema.get("$schema", ""), DRAFT202012).create_resource(rest)


def _check_references(resource: Resource[Any], resolver: Any, seen: set[int]) -> None:
    """jsonschema itself looks only when a value reaches them."""
    if not isinstance(members := resource.contents, dict) or id(members) in seen:
        return
    seen.add(id(members))
    if "$ref" in members:
        target = resolver.lookup(members["$ref"])
        _check_references(DRAFT202012.create_resource(target.contents), target.resolver, seen)
    if "pattern" in members:
        _matcher(members["pattern"])
    for pattern in members.get("patternProperties", ()):
        re.compile(pattern)
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner), seen)


@cache
def _extended(dialect: Any) -> Any:
    return jsonschema.validators.extend(dialect, {"pattern": _pattern})  # type: ignore[no-untyped-call]


def _pattern(
    validator: Validator, pattern: str, value: object, schema: Schema
) -> Iterator[jsonschema.ValidationError]:
    if isinstance(value, str) and not _matcher(pattern)(value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Callable[[str], object]:
    """With Rust's engine, since `re` can take exponential time and lets `$` precede a newline."""
    try:
        text = pydantic_core.core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
        return pydantic_core.SchemaValidator(text).isinstance_python
    except pydantic_core.SchemaError:  # It has no look-around and no back-references.
        return re.compile(pattern).search
