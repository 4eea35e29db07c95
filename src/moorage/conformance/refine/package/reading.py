"""Reading the package's JSON files."""

from pathlib import Path
from typing import TypeVar

from moorage.conformance.files import read_json
from moorage.core.errors import MoorageError, UsageError

T = TypeVar("T")


class PackageError(MoorageError):
    """The package is not what it says it is."""

    code = "refine_package"


def read(path: Path, shape: type[T]) -> T:
    try:
        return read_json(path, shape)
    except UsageError as error:
        raise PackageError(error.cause, error.remedy) from None


def demand(is_met: object, problem: str) -> None:
    if not is_met:
        raise PackageError(problem)
