"""Asking the kernel whether a file is open for writing."""

import fcntl
import signal
import sys


def lease_says_open(descriptor: int) -> bool | None:
    """The kernel's own answer for a file opened to read, or `None` if it will not give one.

    A read lease is refused while any process on this machine has the file open for writing. Only
    the file's owner may ask.
    """
    if sys.platform != "linux":
        return None
    try:
        # If a program opens the file during the lease, the usual signal would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False
