"""The mirror's system call filter, for what Landlock leaves open."""

import errno

from ..bpf import (
    ALLOW,
    FAIL,
    MISSING,
    NEW_LISTENER,
    NOTIFY,
    WAIT_KILLABLE,
    answer,
    case,
    load,
    program,
    rule,
)
from . import attributes

SIGNALLING = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")

_REFUSED = FAIL | errno.EPERM
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_STREAM, _SEQPACKET, _TYPE = 1, 5, 0xF
_TCP, _ROUTE = 6, 0
_FAST_OPEN, _NEW_USER = 0x20000000, 0x10000000
# FS_IOC_SETFLAGS, FSSETXATTR, SETVERSION and ENABLE_VERITY, which need only a readable file.
_FILE_CONTROLS = (0x40086602, 0x401C5820, 0x40087602, 0x40806685)
_OWNER_CONTROLS, _OWNER_COMMANDS = (0x8901, 0x8902), (8, 15)
_SHARED_WITH_THE_HOST = (
    "shmget shmat shmctl semget semop semctl semtimedop msgget msgsnd msgrcv msgctl mq_open "
    "mq_unlink"
)
_EXTENDED_ATTRIBUTES = (
    "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat "
    "file_setattr"
)


def install(*, check_signals: bool) -> int:
    """Return the descriptor on which the supervisor hears of the calls that it must make itself."""
    allow, refuse = answer(ALLOW), answer(_REFUSED)
    # A datagram names its own destination, so only sockets that must connect are allowed.
    local = case(0, _UNIX, case(1, _STREAM, allow, _TYPE) + case(1, _SEQPACKET, allow, _TYPE))
    tcp = case(1, _STREAM, case(2, 0, allow) + case(2, _TCP, allow), _TYPE)
    others = case(0, _INET, tcp) + case(0, _INET6, tcp) + case(0, _NETLINK, case(2, _ROUTE, allow))
    controls = (*_FILE_CONTROLS, *(_OWNER_CONTROLS if check_signals else ()))
    rules = [
        rule("socket", FAIL | errno.EACCES, local, others),
        rule("socketpair", FAIL | errno.EACCES, local),
        *(rule(name, NOTIFY) for name in ("connect", "listen", *attributes.CALLS)),
        *(
            rule(name, ALLOW, case(flags, _FAST_OPEN, refuse, _FAST_OPEN))
            for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3))
        ),
        *(rule(name, MISSING) for name in _SHARED_WITH_THE_HOST.split()),
        *(rule(name, FAIL | errno.ENOTSUP) for name in _EXTENDED_ATTRIBUTES.split()),
        rule("ioctl", ALLOW, *(case(1, control, refuse) for control in controls)),
        rule("prlimit64", _REFUSED, case(0, 0, allow)),
        *(
            rule(name, ALLOW, case(0, _NEW_USER, refuse, _NEW_USER))
            for name in ("unshare", "clone")
        ),
        # Its flags are in memory, which a filter cannot read. The C library falls back on `clone`.
        rule("clone3", MISSING),
    ]
    if check_signals:
        rules += [rule(name, NOTIFY) for name in SIGNALLING]
        rules += [rule("pidfd_send_signal", MISSING)]
        rules += [rule("fcntl", ALLOW, *(case(1, command, refuse) for command in _OWNER_COMMANDS))]
    # Otherwise a signal would restart a call that the supervisor has already made.
    return load(program(*rules), NEW_LISTENER | WAIT_KILLABLE)
