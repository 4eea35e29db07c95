"""Limiting the files that a process may open. See Documentation/userspace-api/landlock.rst."""

import errno
import os
import stat

from .. import linux
from .config import Config

SIGNALS_SCOPED = 6
_OLDEST = 3  # Before it, truncating a file is not covered.
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_ALL = (1 << 15) - 1
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_ABSTRACT_SOCKETS_AND_SIGNALS = 3
_ASK_VERSION = _PATH_BENEATH = 1
_DEVICES = (b"/dev/null", b"/dev/zero", b"/dev/full", b"/dev/random", b"/dev/urandom")


def version(highest: int) -> int:
    found = min(linux.call("landlock_create_ruleset", None, 0, _ASK_VERSION), highest)
    if found < _OLDEST:
        raise OSError(errno.ENOSYS, f"landlock: version {found} is too old")
    return found


def ruleset(config: Config, version: int) -> int:
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if version >= SIGNALS_SCOPED else 0
    attributes = linux.pack((8, _ALL), (8, 0), (8, scopes))
    rules = linux.call("landlock_create_ruleset", attributes, len(attributes), 0)
    for path in config.readable:
        _allow_all_but(rules, path, config.unreadable)
    for path in (*config.writable, *_DEVICES):
        _allow(rules, path, _ALL)
    return rules


def _allow_all_but(rules: int, path: bytes, secrets: list[bytes]) -> None:
    """Landlock only adds rights, so a tree with a secret in it is allowed piece by piece."""
    inside = [secret for secret in secrets if secret.startswith(path + b"/")]
    if path in secrets:
        return
    if not inside:
        _allow(rules, path, _READ)
        return
    if not any(map(os.path.isdir, inside)):
        _allow(rules, path, _READ_DIR)
    if os.access(path, os.R_OK):
        for name in os.listdir(path):
            _allow_all_but(rules, path + b"/" + name, inside)


def _allow(rules: int, path: bytes, rights: int) -> None:
    try:
        fd = os.open(path, linux.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    try:
        if not stat.S_ISLNK(mode := os.fstat(fd).st_mode):
            rights &= _ALL if stat.S_ISDIR(mode) else _OF_FILES
            linux.call("landlock_add_rule", rules, _PATH_BENEATH, linux.pack((8, rights), (4, fd)))
    finally:
        os.close(fd)
