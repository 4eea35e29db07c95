"""Recognising the parts of a git directory from a path alone."""

from typing import NamedTuple

from moorage.core.effects import GIT


class GitPath(NamedTuple):
    """A path split into its git directory (relative to its root) and the part below that."""

    directory: bytes
    inner: bytes

    @property
    def is_object(self) -> bool:
        parts = self.inner.split(b"/")
        return parts[0] == b"objects" or (parts[0] in (b"modules", b"lfs") and b"objects" in parts)

    @property
    def is_index(self) -> bool:
        nested = self.inner.startswith((b"worktrees/", b"modules/")) and b"/refs/" not in self.inner
        return self.inner == b"index" or (nested and self.inner.endswith(b"/index"))


def git_path(root: str, path: bytes) -> GitPath | None:
    if root == GIT:
        return GitPath(b"", path)
    # Some filesystems ignore case, and git then does too.
    found = (b"/" + path.lower() + b"/").find(b"/.git/")
    if found < 0:
        return None
    end = found + len(b".git")
    return GitPath(path[:end], path[end + 1 :])
