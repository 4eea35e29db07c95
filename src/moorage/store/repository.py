"""A fingerprint of everything in a git directory that can refer to its objects."""

import hashlib
import stat

from moorage.core.git_index import staged_digest
from moorage.store.tree import TreeView

_IGNORED = frozenset({b"objects", b"hooks", b"lfs", b"rr-cache"})
_REFERENCE_FILES = frozenset({b"HEAD", b"ORIG_HEAD", b"MERGE_HEAD", b"packed-refs"})


def fingerprint(tree: TreeView, directory: bytes) -> str:
    digest = hashlib.sha256()
    status = tree.lstat(directory) if directory else None
    pending = [directory] if not directory or (status and stat.S_ISDIR(status.st_mode)) else []
    while pending:
        for path in tree.children(pending.pop()):
            *parents, name = path[len(directory) :].split(b"/")
            is_reference = b"refs" in parents or b"reftable" in parents
            if (status := tree.lstat(path)) is None or (name in _IGNORED and not is_reference):
                continue
            if stat.S_ISDIR(status.st_mode):
                pending.append(path)
            elif not stat.S_ISREG(status.st_mode) or name.endswith(b".lock"):
                continue
            elif b"logs" in parents:
                digest.update(b"%s\0%d\0" % (path, status.st_size))
            elif is_reference or name in _REFERENCE_FILES or name == b"index":
                digest.update(b"%s\0%s\0" % (path, staged_digest(tree.read(path)).encode()))
    return digest.hexdigest()
