"""The user's dictionary: a word on each line, or `wrong -> right` for a spelling to enforce."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from moorage.core.errors import UsageError

_MAX_BYTES = 8 * 1024 * 1024


class UserDictionary:
    """The files need not exist yet, and are read again when they change. A later one wins."""

    def __init__(self, *paths: Path, words: Iterable[str] = ()) -> None:
        self.replacements: dict[str, str] = {}
        self._paths = paths
        self._given = {word for each in words for word in _folded(each).split()}
        self._words: set[str] = set()
        self._stamps: object = None
        self._load()

    def has(self, word: str) -> bool:
        return _folded(word).removesuffix("'s") in self._words

    def reload(self) -> bool:
        """Gives whether it changed. While a file is unreadable, the last good words stay."""
        with suppress(UsageError):
            return self._load()
        return False

    def _load(self) -> bool:
        try:
            stamps = [*map(_stamp, self._paths)]
            if stamps == self._stamps:
                return False
            lists = [_read(path) for path, stamp in zip(self._paths, stamps, strict=True) if stamp]
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None
        self._words = self._given.union(*(words for words, _ in lists))
        self.replacements = {wrong: right for _, table in lists for wrong, right in table.items()}
        self._stamps = stamps
        return True


def add_word(path: Path, word: str) -> None:
    """Appends, with the line ending that the file has, so that the user's layout stays."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(0)
            old = file.read()
            ending = b"\r\n" if b"\r\n" in old else b"\n"
            file.write(ending * (old[-1:] not in b"\n") + word.encode() + ending)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _read(path: Path) -> tuple[set[str], dict[str, str]]:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise UsageError(f"{path} is larger than {_MAX_BYTES >> 20} MiB.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8.", "Save it as UTF-8.") from None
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
            raise UsageError(f"{path}, line {number}: `->` needs words on both sides.")
    return words, replacements


def _folded(word: str) -> str:
    return unicodedata.normalize("NFC", word).casefold().replace("\u2019", "'")
