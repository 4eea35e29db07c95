"""Reading the images that a user attaches to a message."""

from pathlib import Path

from moorage.core.errors import UsageError
from moorage.core.images import LARGEST_IMAGE, checked_image
from moorage.core.text import inert_line


def read_image(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return checked_image(file.read(LARGEST_IMAGE + 1), inert_line(str(path))).data
    except OSError as error:
        raise UsageError(f"Cannot read {inert_line(str(path))}: {error.strerror}.") from None
