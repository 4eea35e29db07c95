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
from ..seccomp_notify import UNWATCHED

_AF_VSOCK = 40


def install() -> int | None:
    """Return the descriptor that hears of paused calls. An outer sandbox may have the only one."""
    # Before Linux 5.19 there is no way to keep signals from interrupting a rename in progress.
    for flags in (NEW_LISTENER | WAIT_KILLABLE, NEW_LISTENER):
        try:
            return load(_program(NOTIFY), flags)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EBUSY):
                raise
    load(_program(ALLOW), 0)
    return None


def _program(on_helped: int) -> bytes:
    return program(
        rule("rename", on_helped),
        rule("renameat", on_helped),
        rule("renameat2", on_helped, case(5, UNWATCHED, answer(ALLOW))),
        rule("connect", on_helped, case(5, UNWATCHED, answer(ALLOW))),
        # No namespace hides the hypervisor's sockets.
        rule("socket", ALLOW, case(0, _AF_VSOCK, answer(FAIL | errno.EAFNOSUPPORT))),
        # Sharing a user with the supervisor is enough to lower its limits.
        rule("prlimit64", ALLOW, case(0, 1, answer(FAIL | errno.EPERM))),
    )
