"""The user's dictionary: a word on each line, or `wrong -> right` for a spelling to enforce."""

import unicodedata
from contextlib import suppress
from pathlib import Path

from moorage.core.errors import UsageError
from moorage.core.text import decode_saved

_MAX_BYTES = 8 * 1024 * 1024


class UserDictionary:
    """The file need not exist yet. It is read again when it changes."""

    def __init__(self, path: Path | None = None) -> None:
        self.replacements: dict[str, str] = {}
        self._path = path
        self._words: set[str] = set()
        self._stamp: object = None
        self._load()

    def has(self, word: str) -> bool:
        return _folded(word).removesuffix("'s") in self._words

    def reload(self) -> bool:
        """Gives whether it changed. While the file is unreadable, the last good words stay."""
        with suppress(UsageError):
            return self._load()
        return False

    def _load(self) -> bool:
        if self._path is None:
            return False
        try:
            status = self._path.stat()
            stamp: object = (status.st_ino, status.st_mtime_ns, status.st_size)
            if stamp == self._stamp:
                return False
            with self._path.open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
        except FileNotFoundError:
            stamp, data = None, b""
        except OSError as error:
            raise UsageError(f"Cannot read {self._path}: {error.strerror}.") from None
        self._words, self.replacements = self._parse(data)
        has_changed, self._stamp = stamp != self._stamp, stamp
        return has_changed

    def _parse(self, data: bytes) -> tuple[set[str], dict[str, str]]:
        if len(data) > _MAX_BYTES:
            raise UsageError(f"{self._path} is larger than {_MAX_BYTES >> 20} MiB.")
        try:
            text = decode_saved(data)
        except UnicodeDecodeError:
            raise UsageError(f"{self._path} is not UTF-8.", "Save it as UTF-8.") from None
        words, replacements = set(), {}
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            wrong, arrow, right = (" ".join(part.split()) for part in line.partition("->"))
            if not line or line.startswith("#"):
                continue
            if not arrow:
                words.update(_folded(line).split())
            elif wrong and right:
                replacements[wrong] = right
            else:
                raise UsageError(f"{self._path}, line {number}: `->` needs words on both sides.")
        return words, replacements


def _folded(word: str) -> str:
    return unicodedata.normalize("NFC", word).casefold().replace("\u2019", "'")
