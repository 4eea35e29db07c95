"""Reading a document, and replacing it with its encoding, mark and permissions kept."""

import codecs
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from moorage.core.errors import ConflictError, UsageError
from moorage.protocols.refine.values import MAX_SOURCE_BYTES, Syntax

STANDARD_INPUT = Path("-")
SYNTAXES: dict[str, Syntax] = {
    "text": "plainText",
    "markdown": "markdownDocumentHardLineBreaks",  # So that no server moves a line ending.
    "latex": "latexDocument",
}

_BY_SUFFIX = {
    **dict.fromkeys((".md", ".markdown", ".mdown", ".mkd", ".mdx", ".qmd", ".rmd"), "markdown"),
    **dict.fromkeys((".tex", ".latex", ".ltx"), "latex"),
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class TextFile(Struct, frozen=True):
    path: Path
    data: bytes
    mark: bytes
    encoding: str
    text: str


def syntax_of(path: Path, chosen: str | None) -> Syntax:
    return SYNTAXES[chosen or _BY_SUFFIX.get(path.suffix.lower(), "text")]


def read(path: Path, encoding: str) -> TextFile:
    """A byte order mark overrules `encoding`."""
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
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS.get(mark, encoding)
    try:
        text = data[len(mark) :].decode(encoding)
        size = len(text.encode())
    except UnicodeError:
        raise UsageError(
            f"{path} is not {encoding}.", "Name its encoding with --encoding."
        ) from None
    except LookupError:
        raise UsageError(f"There is no text encoding {encoding}.") from None
    if "\0" in text:
        raise UsageError(f"{path} is not text.", "If it is, name its encoding with --encoding.")
    if size > MAX_SOURCE_BYTES:
        raise too_large
    return TextFile(path, data, mark, encoding, text)


def replace(file: TextFile, text: str) -> None:
    """Whole or not at all, and only if nobody else has changed it. A link is followed."""
    target = file.path.resolve()
    try:
        data = file.mark + text.encode(file.encoding)
        status = target.stat()
        if not stat.S_ISREG(status.st_mode) or not status.st_mode & 0o222:
            raise UsageError(f"{file.path} is read-only, so it was not fixed.")
        handle, draft = tempfile.mkstemp(dir=target.parent, prefix=".moorage-")
        try:
            with open(handle, "wb") as output:
                with suppress(PermissionError):
                    os.fchown(handle, status.st_uid, status.st_gid)
                shutil.copystat(target, draft)
                output.write(data)
                output.flush()
                os.fsync(handle)
            if target.read_bytes() != file.data:
                raise ConflictError(f"{file.path} changed while it was checked.", "Run this again.")
            os.replace(draft, target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except UnicodeEncodeError:
        raise UsageError(f"{file.encoding} cannot hold a fix for {file.path}.") from None
    except OSError as error:
        raise UsageError(f"Cannot write {file.path}: {error.strerror}.") from None
