"""Checking a package's schemas, and its fixtures against them. Nothing is fetched."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import jsonschema_rs
from msgspec import UNSET

from moorage.conformance.files import read_json
from moorage.conformance.packages.layout import Refusal, Vector, read_vectors

_BASE = "contract:///"


class Schemas:
    """The files under `schemas/`. They may refer to each other by relative path or by `$id`."""

    def __init__(self, root: Path) -> None:
        self.problems: list[str] = []
        self._validators: dict[str, jsonschema_rs.Validator] = {}
        self._documents = {
            path.relative_to(root).as_posix(): read_json(path, dict[str, Any])
            for path in sorted(root.glob("schemas/**/*.json"))
        }
        resources = [(_BASE + name, schema) for name, schema in self._documents.items()]
        resources += [(s["$id"], s) for _, s in resources if isinstance(s.get("$id"), str)]
        try:
            self._registry = jsonschema_rs.Registry(resources, retriever=_refuse_to_fetch)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            self.problems.append(f"The schemas do not resolve: {_first_line(error)}")
            return
        for name, schema in self._documents.items():
            try:
                self._validators[name] = jsonschema_rs.validator_for(
                    schema,
                    registry=self._registry,
                    base_uri=_BASE + name,
                    validate_formats=True,
                    offline=True,
                )
            except (ValueError, jsonschema_rs.ReferencingError) as error:
                self.problems.append(f"{name} does not compile: {_first_line(error)}")

    def get(self, name: str) -> jsonschema_rs.Validator | None:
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


def event_problems(root: Path, schema: str, event_types: Collection[str]) -> Iterator[str]:
    shown = {
        str(vector.value.get("type"))
        for file in read_vectors(root).values()
        for vector in file.vectors
        if file.schema == schema and not vector.invalid and isinstance(vector.value, dict)
    }
    for event_type in sorted(set(event_types) - shown):
        yield f"The event type {event_type} has no valid fixture."
    for event_type in sorted(shown.difference(event_types)):
        yield f"A fixture has the event type {event_type}, which does not exist."


def _judge(vector: Vector, validator: jsonschema_rs.Validator) -> str | None:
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


def _reasons(errors: list[jsonschema_rs.ValidationError]) -> Iterator[Refusal]:
    """Within a union, only the branches that come nearest to accepting the value count."""
    for error in errors:
        steps = (str(step).replace("~", "~0").replace("/", "~1") for step in error.instance_path)
        keyword = str(error.schema_path[-1]) if error.schema_path else "false"
        yield Refusal(keyword, "".join(f"/{step}" for step in steps))
        branches = getattr(error.kind, "context", None) or []
        for branch in branches:
            if _distance(branch) == min(map(_distance, branches)):
                yield from _reasons(branch)


def _distance(branch: list[jsonschema_rs.ValidationError]) -> tuple[int, int]:
    wrong_tags = sum(error.schema_path[-1:] in (["const"], ["enum"]) for error in branch)
    return wrong_tags, len(branch)


def _spelled(refusal: Refusal) -> str:
    return f'`{refusal.keyword}` at "{refusal.at}"'


def _refuse_to_fetch(uri: str) -> Any:
    raise LookupError(f"{uri} is not in the package")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
