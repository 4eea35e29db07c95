"""Reading the package's JSON files."""

import json
from pathlib import Path
from typing import Any

from moorage.conformance.refine.package.schemas import Schemas
from moorage.core.errors import MoorageError

Shape = dict[str, Any]
TEXT: Shape = {"type": "string"}
NUMBER: Shape = {"type": "integer"}
FLAG: Shape = {"type": "boolean"}
OBJECT: Shape = {"type": "object"}


class PackageError(MoorageError):
    """The package is not what it says it is."""

    code = "refine_package"


def record(required: Shape, **optional: Shape) -> Shape:
    return {"type": "object", "required": list(required), "properties": {**required, **optional}}


def list_of(item: Shape) -> Shape:
    return {"type": "array", "items": item}


def read(path: Path, shape: Shape = OBJECT) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes(), object_pairs_hook=_members)
    except OSError as error:
        raise PackageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise PackageError(f"{path} is not valid JSON: {error}.") from None
    demand(isinstance(value, dict), f"{path} is not a JSON object.")
    for name in shape.get("required", ()):
        demand(name in value, f"{path} has no `{name}`.")
    members = shape.get("properties", {})
    schemas = Schemas(members)
    for name in members.keys() & value.keys():
        demand(schemas.matches(name, value[name]) is not None, f"`{name}` in {path} is malformed.")
    return dict(value)


def demand(is_met: object, problem: str) -> None:
    if not is_met:
        raise PackageError(problem)


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) != len(pairs):
        raise ValueError("an object names a member twice")
    return members
