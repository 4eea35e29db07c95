"""The system call filter. The supervisor installs it on itself, and commands inherit it."""

import errno

from ..bpf import (
    ALLOW,
    FAIL,
    NEW_LISTENER,
    NOTIFY,
    WAIT_KILLABLE,
    answer,
    case,
    load,
    program,
    rule,
)

UNWATCHED = 0x6D6F6F72
"""As the unused sixth argument of `renameat2`, lets the supervisor's own renames through.

It is no secret: a command that used it would only go without help in renaming directories.
"""

_AF_VSOCK = 40


def install() -> int | None:
    """Return the descriptor that hears of renames, or None if an outer sandbox has the only one."""
    # Before Linux 5.19 there is no way to keep signals from interrupting a rename in progress.
    for flags in (NEW_LISTENER | WAIT_KILLABLE, NEW_LISTENER):
        try:
            return load(_program(NOTIFY), flags)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EBUSY):
                raise
    load(_program(ALLOW), 0)
    return None


def _program(on_rename: int) -> bytes:
    return program(
        rule("rename", on_rename),
        rule("renameat", on_rename),
        rule("renameat2", on_rename, case(5, UNWATCHED, answer(ALLOW))),
        # No namespace hides the hypervisor's sockets.
        rule("socket", ALLOW, case(0, _AF_VSOCK, answer(FAIL | errno.EAFNOSUPPORT))),
        # Sharing a user with the supervisor is enough to lower its limits.
        rule("prlimit64", ALLOW, case(0, 1, answer(FAIL | errno.EPERM))),
    )
