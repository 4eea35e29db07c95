"""Reading a document, and replacing it with its encoding, mark and permissions kept."""

import codecs
import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from moorage.core.atomic_write import replacing
from moorage.core.errors import ConflictError, UsageError
from moorage.protocols.refine.values import MAX_SOURCE_BYTES, Syntax

STANDARD_INPUT = Path("-")
SYNTAXES: dict[str, Syntax] = {
    "text": "plainText",
    "markdown": "markdownDocumentHardLineBreaks",  # So that no server moves a line ending.
    "latex": "latexDocument",
}
SYNTAX_BY_SUFFIX = {
    **dict.fromkeys((".md", ".markdown", ".mdown", ".mkd", ".mdx", ".qmd", ".rmd"), "markdown"),
    **dict.fromkeys((".tex", ".latex", ".ltx"), "latex"),
    ".txt": "text",
}

# These would write a byte order mark of their own choosing, whatever the file had.
_WITHOUT_MARK = {
    "utf-8-sig": ("utf-8",),
    "utf-16": ("utf-16-le", "utf-16-be"),
    "utf-32": ("utf-32-le", "utf-32-be"),
}
_MARK = "\ufeff"


class TextFile(Struct, frozen=True):
    path: Path
    data: bytes
    encoding: str
    text: str

    def encode(self, text: str) -> bytes:
        """In the form that gives back every byte of the file as it was read."""
        try:
            for encoding in _WITHOUT_MARK.get(self.encoding, (self.encoding,)):
                for mark in ("", _MARK) if encoding.startswith("utf") else ("",):
                    if (mark + self.text).encode(encoding) == self.data:
                        return (mark + text).encode(encoding)
        except UnicodeEncodeError:
            raise UsageError(
                f"{self.encoding} cannot hold a fix for {self.path}.", "Save it as UTF-8."
            ) from None
        raise UsageError(
            f"Writing {self.path} as {self.encoding} would change other bytes.", "Save it as UTF-8."
        )


def syntax_of(path: Path, chosen: str | None) -> Syntax:
    return SYNTAXES[chosen or SYNTAX_BY_SUFFIX.get(path.suffix.lower(), "text")]


def encoding_name(given: str) -> str:
    try:
        "".encode(given)
    except (LookupError, ValueError):
        raise UsageError(
            f"There is no text encoding {given}.", "Give one like utf-16 or cp1252."
        ) from None
    return codecs.lookup(given).name


def read(path: Path, encoding: str) -> TextFile:
    """`encoding` is a name that `encoding_name` gave."""
    limit = 4 * MAX_SOURCE_BYTES + 4
    try:
        if path == STANDARD_INPUT:
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with path.open("rb") as file:
                data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    too_large = UsageError(f"{path} is over the protocol's limit of 1 MiB.", "Split it.")
    if len(data) > limit:
        raise too_large
    remedy = "Name its encoding, as in --encoding utf-16 or --encoding cp1252."
    try:
        text = data.decode(encoding).removeprefix(_MARK)
        size = len(text.encode())
    except UnicodeError:
        raise UsageError(
            f"{path} is not {encoding.removesuffix('-sig').upper()}.", remedy
        ) from None
    if "\0" in text:
        raise UsageError(f"{path} is not text, or is in another encoding.", remedy)
    if size > MAX_SOURCE_BYTES:
        raise too_large
    return TextFile(path, data, encoding, text)


def replace(file: TextFile, text: str) -> None:
    """Whole or not at all, and only if nobody else has changed it. A link is followed."""
    target, data = file.path.resolve(), file.encode(text)
    try:
        status = target.stat()
        if not stat.S_ISREG(status.st_mode) or not status.st_mode & 0o222:
            raise UsageError(f"{file.path} is read-only, so it was not fixed.")
        with replacing(target) as output:
            with suppress(PermissionError):
                os.fchown(output.fileno(), status.st_uid, status.st_gid)
            shutil.copystat(target, output.name)
            output.write(data)
            output.flush()
            os.fsync(output.fileno())  # First, so that the check is close to the rename.
            if target.read_bytes() != file.data:
                raise ConflictError(f"{file.path} changed while it was checked.", "Run this again.")
    except OSError as error:
        raise UsageError(f"Cannot write {file.path}: {error.strerror}.") from None
