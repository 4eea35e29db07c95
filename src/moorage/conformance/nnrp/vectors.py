"""Manifests of golden vectors: generating them from recipes, and comparing them."""

from pathlib import Path
from typing import Any

from moorage.conformance.nnrp.documents.base import (
    Count,
    Document,
    Part,
    read,
    require,
    require_same,
    within,
)
from moorage.conformance.nnrp.recipes import Members, render

# `verify-vectors` compares this too, so either runner must accept the other's manifests.
_GENERATOR = "nnrp-conformance semantic vector generator"


class Recipes(Document, frozen=True):
    protocol_version: str
    vectors: list[dict[str, Any]]


class Vector(Part, frozen=True):
    name: str
    kind: str
    hex: str
    bytes: Count
    description: str


class Vectors(Document, frozen=True):
    protocol_version: str
    vectors: list[Vector]
    generator: str | None = None
    generated_from: str | None = None


def generate(path: Path) -> Vectors:
    recipes, vectors = read(path, Recipes), []
    with within(path):
        require(recipes.protocol_version.strip(), "`$.protocol_version` is empty.")
        for index, values in enumerate(recipes.vectors):
            recipe = Members(values, f"$.vectors[{index}]")
            kind, data = render(recipe)
            name, description = recipe.text("name"), recipe.text("description")
            vectors.append(Vector(name, kind, data.hex(), len(data), description))
    schema = "../../schemas/vector-manifest.schema.json"
    source = f"vectors/{path.name}"
    return Vectors(recipes.protocol_version, vectors, _GENERATOR, source, schema=schema)


def verify(expected: Vectors, found: Vectors) -> None:
    """They are the same in every member, and in order."""
    require_same(expected, found, "protocol_version", "generator", "generated_from")
    require(found.schema == expected.schema, f"`$.$schema` must be {expected.schema!r}.")
    for index, (wanted, given) in enumerate(zip(expected.vectors, found.vectors, strict=False)):
        with within(f"in `$.vectors[{index}]` ({wanted.name})"):
            require_same(wanted, given, *Vector.__struct_fields__)
    _require_count(len(expected.vectors), len(found.vectors))


def compare(expected: Vectors, found: Vectors) -> None:
    """They have the same bytes under the same names."""
    require_same(expected, found, "protocol_version")
    wanted, given = ({each.name: each for each in side.vectors} for side in (expected, found))
    for name, vector in wanted.items():
        require(name in given, f"`$.vectors` lacks {name}.")
        with within(f"in the vector {name}"):
            require_same(vector, given[name], "kind", "hex", "bytes")
    _require_count(len(wanted), len(given))


def _require_count(expected: int, found: int) -> None:
    require(expected == found, f"`$.vectors` has {found} entries, and must have {expected}.")
