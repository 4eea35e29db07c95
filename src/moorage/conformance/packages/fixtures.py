"""Checking a package's schemas, and its fixtures against them. Nothing is fetched."""

from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from jsonschema import ValidationError
from msgspec import UNSET

from moorage.conformance.files import read_json
from moorage.conformance.packages.layout import Refusal, Vector, read_vectors
from moorage.core.schemas import SchemaSet, Validator

_BASE = "file:///contract/"


class Schemas:
    """The files under `schemas/`. They may refer to each other by relative path or by `$id`."""

    def __init__(self, root: Path) -> None:
        self.problems: list[str] = []
        self._validators: dict[str, Validator] = {}
        self._documents = {
            path.relative_to(root).as_posix(): read_json(path, dict[str, Any])
            for path in sorted(root.glob("schemas/**/*.json"))
        }
        known = SchemaSet({_BASE + name: schema for name, schema in self._documents.items()})
        for name in self._documents:
            try:
                self._validators[name] = known.compile(_BASE + name, check_formats=True)
            except ValueError as error:
                self.problems.append(f"{name} does not compile: {error}")

    def get(self, name: str) -> Validator | None:
        return self._validators.get(name)


def fixture_problems(root: Path, schemas: Schemas) -> Iterator[str]:
    for name, file in read_vectors(root).items():
        if not file.schema:
            continue
        if (validator := schemas.get(file.schema)) is None:
            yield f"{name} names {file.schema}, which is not a schema that compiles."
            continue
        for vector in file.vectors:
            if problem := _judge(vector, validator):
                yield f"{name}: {vector.id} {problem}."


def event_problems(
    root: Path, schema: str, event_types: Collection[str], is_newest: bool = True
) -> Iterator[str]:
    shown = {
        str(vector.value.get("type"))
        for file in read_vectors(root).values()
        for vector in file.vectors
        if file.schema == schema and not vector.invalid and isinstance(vector.value, dict)
    }
    for event_type in sorted(set(event_types) - shown) if is_newest else ():
        yield f"The event type {event_type} has no valid fixture."
    for event_type in sorted(shown.difference(event_types)):
        yield f"A fixture has the event type {event_type}, which does not exist."


def _judge(vector: Vector, validator: Validator) -> str | None:
    if vector.value is UNSET:
        return "has no value"
    errors = list(validator.iter_errors(vector.value))
    if vector.invalid is None:
        return f"should be valid: {errors[0].message}" if errors else None
    if not errors:
        return "should be invalid, but passes"
    reasons = list(_reasons(errors))
    if vector.invalid in reasons:
        return None
    return f"should fail on {_spelled(vector.invalid)}, but fails on {_spelled(reasons[0])}"


def _reasons(errors: list[ValidationError]) -> Iterator[Refusal]:
    """Within a union, only the branches that come nearest to accepting the value count."""
    for error in errors:
        steps = (str(step).replace("~", "~0").replace("/", "~1") for step in error.absolute_path)
        keyword = str(error.validator or "false")
        yield Refusal(keyword, "".join(f"/{step}" for step in steps))
        by_number = groupby(error.context, lambda each: [*each.relative_schema_path][:1])
        branches = [list(branch) for _, branch in by_number]
        for branch in branches:
            if _distance(branch) == min(map(_distance, branches)):
                yield from _reasons(branch)


def _distance(branch: list[ValidationError]) -> tuple[int, int]:
    wrong_tags = sum(error.validator in ("const", "enum") for error in branch)
    return wrong_tags, len(branch)


def _spelled(refusal: Refusal) -> str:
    return f'`{refusal.keyword}` at "{refusal.at}"'
