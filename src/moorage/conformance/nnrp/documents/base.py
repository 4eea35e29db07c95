"""What every document shares, and how a bad one is refused."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, Protocol, TypeVar

from msgspec import Meta, Struct, ValidationError, convert, field, json

from moorage.conformance.files import json_bytes, read_json, write_file
from moorage.core.errors import MoorageError, UsageError
from moorage.core.text import listed

_MAX_DEPTH = 128  # As in the makers' runner.

Count = Annotated[int, Meta(ge=0)]
Outcome = Literal["passed", "failed", "skipped"]


class Refused(MoorageError):
    """Not a `UsageError`: the makers' runner exits with 1 on a bad file, and 2 on a bad flag."""

    code = "nnrp_document"


class Part(Struct, frozen=True, omit_defaults=True):
    pass


class Document(Part, frozen=True, kw_only=True):
    schema: str | None = field(default=None, name="$schema")


class Artifacts(Part, frozen=True):
    results_path: str
    evidence_dir: str


class Identified(Protocol):
    @property
    def id(self) -> str: ...


T = TypeVar("T")
Planned = TypeVar("Planned", bound=Identified)
Reported = TypeVar("Reported", bound=Identified)


def schema_url(name: str) -> str:
    return f"https://github.com/NagareWorks/nnrp-conformance/schemas/{name}.schema.json"


def read(path: Path, shape: type[T]) -> T:
    try:
        value = read_json(path, object)
        require(not _is_too_deep(value), f"{path} is nested over {_MAX_DEPTH} levels deep.")
        json.encode(value)
        return convert(value, shape)
    except UsageError as error:
        raise Refused(error.cause, error.remedy) from None
    except UnicodeEncodeError:
        raise Refused(f"{path} has half of a surrogate pair in a string.") from None
    except (ValidationError, ValueError) as error:  # The second is for a NUL in the path.
        raise Refused(f"{path}: {error}.") from None


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(_MAX_DEPTH):
        holders = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        level = [inner for holder in holders for inner in holder]
    return bool(level)


def write(path: Path, document: object) -> None:
    try:
        write_file(path, document if isinstance(document, bytes) else json_bytes(document))
    except UsageError as error:
        raise Refused(error.cause, error.remedy) from None
    except ValueError as error:
        raise Refused(f"Cannot write {path}: {error}.") from None


@contextmanager
def within(place: object) -> Iterator[None]:
    """Say which file, or which part of one, a refusal in this block is about."""
    try:
        yield
    except Refused as error:
        raise Refused(f"{place}: {error.cause}", error.remedy) from None


def require(is_met: object, problem: str) -> None:
    if not is_met:
        raise Refused(problem)


def require_same(expected: object, found: object, *members: str) -> None:
    for member in members:
        wanted, given = getattr(expected, member), getattr(found, member)
        require(wanted == given, f"`$.{member}` is {given!r}, and must be {wanted!r}.")


def paired(
    planned: Sequence[Planned], results: Sequence[Reported]
) -> list[tuple[Planned, Reported]]:
    """Each result with what was planned for it. There must be exactly one for each."""
    by_id = {each.id: each for each in planned}
    seen: dict[str, int] = {}
    for index, result in enumerate(results):
        if result.id not in by_id:
            raise Refused(f"`$.results[{index}].id` is {result.id!r}, which the plan lacks.")
        if (first := seen.setdefault(result.id, index)) != index:
            raise Refused(f"`$.results[{index}].id` repeats {result.id!r} of `$.results[{first}]`.")
    missing = [name for name in by_id if name not in seen]
    require(not missing, f"`$.results` lacks {listed(missing)}.")
    return [(by_id[result.id], result) for result in results]


def same_json(left: object, right: object) -> bool:
    """Python holds `True`, 1 and 1.0 equal. The makers' runner does not."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_json(left[k], right[k]) for k in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same_json, left, right))
    return type(left) is type(right) and left == right
