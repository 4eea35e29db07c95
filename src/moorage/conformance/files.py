"""Reading the files that users hand to the kit, and writing its own whole or not at all."""

from pathlib import Path
from typing import TypeVar

import msgspec

from moorage.core.atomic_write import replacing
from moorage.core.errors import UsageError
from moorage.core.parsing import load_json

T = TypeVar("T")

MAX_FILE_BYTES = 256 * 1024 * 1024


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{path} is not UTF-8 at byte {error.start}.", "Save it as UTF-8."
        ) from None


def read_json(path: Path, shape: type[T]) -> T:
    """The file as `shape`, or a `UsageError` that names the file and the place."""
    text = read_text(path)
    try:
        return msgspec.convert(load_json(text), shape)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply.") from None


def json_bytes(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def write_file(path: Path, data: bytes) -> None:
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A pipe or /dev/stdout, which a rename would replace.
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target, 0o666, durably=False) as file:
            file.write(data)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
