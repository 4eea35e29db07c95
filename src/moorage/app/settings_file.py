"""Reading TOML as people save it, and adding to it without disturbing what they wrote."""

import os
import stat
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from moorage.core.errors import UsageError
from moorage.core.text import decode_saved
from moorage.core.written import load_toml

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
        return decode_saved(data)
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
            "docs/settings.md lists every setting.",
        ) from error


def replace_text(path: Path, text: str) -> None:
    target = Path(os.path.realpath(path))  # People keep settings in a repository, behind a link.
    draft = target.with_name(f"{target.name}.new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
    draft.replace(target)


def _normalised(value: Any) -> Any:
    """Let `Max-Timeout` mean `max_timeout`."""
    if isinstance(value, dict):
        table = {k.strip().lower().replace("-", "_"): _normalised(v) for k, v in value.items()}
        if len(table) < len(value):
            raise ValueError("a setting is given twice, in two spellings")
        return table
    return [*map(_normalised, value)] if isinstance(value, list) else value
