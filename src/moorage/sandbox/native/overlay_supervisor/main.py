"""The supervisor's start.

Standard input is the supervisor's socket, and standard output the parent's. The arguments are the
owner's process id and a descriptor of the directory that it has claimed, and descriptors
of any namespaces to join.
"""

import _signal  # type: ignore[import-not-found]  # `signal` imports enum, which is slow.
import _socket
import os
import sys

from .. import linux
from . import confine, parent, renames, seccomp, view, wire
from .server import Server


def main() -> None:
    channel = _socket.socket(fileno=os.dup(0))
    # The lock on our directory is held for as long as we live, but is not for commands.
    directory = int(sys.argv[2])
    os.set_inheritable(directory, False)
    # Process 1 receives no signal from its own namespace unless it has a handler.
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    try:
        owner = linux.open_process(int(sys.argv[1]))
        joined = [int(fd) for fd in sys.argv[3:]]
        if child := confine.fork_beside(joined) if joined else confine.fork_into_namespaces():
            channel.close()
            os.close(0)
            parent.watch(child, owner, _socket.socket(fileno=1), directory)
        else:
            os.close(owner)
            _supervise(channel, is_first=not joined)
    except (EOFError, BrokenPipeError):
        pass
    except OSError as error:
        subject = f" ({os.fsdecode(error.filename)})" if error.filename else ""
        wire.send(channel, (wire.FAILED, error.errno, f"{error.strerror}{subject}"))
    os._exit(0)


def _supervise(channel: _socket.socket, is_first: bool) -> None:
    shared = []
    if is_first:
        confine.raise_loopback()
        confine.forbid_user_namespaces()
        shared = confine.shared_descriptors()
    plan = wire.Plan(*wire.receive(channel)[0])
    confine.become(plan.user)
    umask = os.umask(0o022)
    directory, lowers, report = view.enter(plan)
    wire.send(channel, (wire.MADE,), [report, *shared])
    for fd in (report, *shared):
        os.close(fd)
    os.umask(umask)
    os.dup2(os.open("/dev/null", os.O_RDONLY), 0)
    confine.withhold_privileges()
    if (listener := seccomp.install()) is not None:
        renames.hasten(listener)
    child_signals = _child_signals()
    Server(channel, plan, directory, lowers, listener).serve(child_signals)


def _child_signals() -> int:
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGCHLD])
    mask = linux.pack((8, 1 << (_signal.SIGCHLD - 1)))
    return linux.call("signalfd4", -1, mask, len(mask), os.O_CLOEXEC)
