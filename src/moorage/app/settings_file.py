"""Reading a settings file as people save it, and saying what is wrong with one."""

import os
import re
import stat
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from moorage.core.errors import UsageError
from moorage.core.parsing import load_toml

T = TypeVar("T")

LARGEST = 1 << 20


def read_text(path: Path) -> str:
    """Empty if there is no such file."""
    try:
        # A command may have left a pipe or a device under this name.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST:
                raise UsageError(f"{path} is not a plain file of at most 1 MiB.", "Replace it.")
            data = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise UsageError(f"Could not read {path}: {error.strerror}.") from error
    return decoded(path, data)


def decoded(path: Path, data: bytes) -> str:
    if len(data) > LARGEST:
        raise UsageError(f"{path} is larger than 1 MiB.", "Replace it.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeError as error:
        raise UsageError(f"{path} is not valid text: {error}.", "Save it as UTF-8.") from error


def parse(path: Path, text: str, kind: type[T]) -> tuple[T, dict[str, Any]]:
    """The typed value, and the table that it came from, which shows what was given."""
    if not text:
        return kind(), {}
    try:
        document = _normalised(load_toml(text))
        if isinstance(mode := document.get("mode"), str):
            document["mode"] = mode.strip().lower().replace("_", "-")
        return msgspec.convert(document, kind, strict=False), document
    except (ValueError, RecursionError, UsageError) as error:
        raise UsageError(
            f"{path} is not valid: {str(error).rstrip('.')}.",
            _choices(kind, str(error)) or "docs/settings.md lists every setting.",
        ) from error


def _choices(kind: type, problem: str) -> str:
    """What may stand at the place that msgspec's message names, if that is a closed set."""
    from msgspec import inspect

    if not problem.startswith(("Invalid enum value", "Object contains unknown field")):
        return ""
    found = inspect.type_info(kind)
    place = re.search(r" - at `\$([^`]*)`$", problem)
    for step in re.findall(r"\w+", place[1]) if place else ():
        if isinstance(found, inspect.StructType):
            found = next(field.type for field in found.fields if field.name == step)
        elif isinstance(found, inspect.CollectionType):
            found = found.item_type
    if isinstance(found, inspect.StructType):
        return f"The keys there are {', '.join(field.name for field in found.fields)}."
    if isinstance(found, inspect.LiteralType):
        return f"Choose from {', '.join(map(str, found.values))}."
    return ""


def _normalised(value: Any) -> Any:
    """Let `Max-Timeout` mean `max_timeout`."""
    if isinstance(value, dict):
        table = {k.strip().lower().replace("-", "_"): _normalised(v) for k, v in value.items()}
        if len(table) < len(value):
            raise ValueError("a setting is given twice, in two spellings")
        return table
    return [*map(_normalised, value)] if isinstance(value, list) else value
