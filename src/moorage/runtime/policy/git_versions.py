"""Finding which versions of a working file git will still hold after a change."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from moorage.core.effects import Entry
from moorage.runtime.policy.git_view import GitView

_LARGEST_HASHED = 256 << 20
_STASH = ("refs/stash", "refs/stash^2", "refs/stash^3")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"


class Versions(NamedTuple):
    """Blob IDs. `staged` is the one in the index."""

    staged: str | None = None
    held: frozenset[str] = frozenset()


def versions_of(
    view: GitView, paths: Sequence[bytes], commits: Iterable[str]
) -> dict[bytes, Versions]:
    """Look in the index, `HEAD`, the newest stash and `commits`. Paths start at the top."""
    places = [each.encode() for each in (":0", "HEAD", *_STASH, *commits)]
    paths = [path for path in paths if b"\n" not in path and not path.endswith(b"\r")]
    questions = (b"%s:%s\n" % (place, path) for path in paths for place in places)
    answers = view.run("cat-file", "--batch-check=%(objecttype) %(objectname)", given=questions)
    ids = [
        words[1].decode() if len(words := line.split()) == 2 and words[0] == b"blob" else None
        for line in answers.split(b"\n")
    ]
    return {
        path: Versions(ids[start], frozenset(filter(None, ids[start : start + len(places)])))
        for path, start in zip(paths, range(0, len(ids), len(places)), strict=False)
    }


def is_among(entry: Entry, ids: Iterable[str], read: Callable[[str], bytes]) -> bool:
    """Whether one of these blobs has the entry's content, as it is or after a usual filter."""
    if not (wanted := set(ids)) or entry.digest is None:
        return False
    forms = [_LFS_POINTER % (entry.digest.encode(), entry.size)]
    if entry.size <= _LARGEST_HASHED:
        content = read(entry.digest)
        forms += {content, content.replace(b"\r\n", b"\n")}
    algorithm = "sha1" if len(next(iter(wanted))) == 40 else "sha256"
    found = (hashlib.new(algorithm, b"blob %d\0%s" % (len(form), form)) for form in forms)
    return any(digest.hexdigest() in wanted for digest in found)
