"""Confinement on Linux without namespaces: Landlock for files, and seccomp for the rest."""

import _socket
import errno
import marshal
import os

from .. import linux, usage
from ..seccomp_notify import Notice
from . import attributes, landlock, seccomp, sockets
from .config import Config
from .spawning import execute

_SET_PDEATHSIG, _SET_SUBREAPER, _NO_NEW_PRIVS = 1, 36, 38
_SIGKILL = 9
_CAPABILITY_VERSION = 0x20080522


class Jail:
    def __init__(self, config: Config) -> None:
        self.listeners: list[int] = []
        self._config = config

    def start(self, outputs: list[int]) -> int:
        version = landlock.version(self._config.landlock)
        rules = landlock.ruleset(self._config, version)
        linux.call("prctl", _SET_SUBREAPER, 1)
        linux.call("prctl", _NO_NEW_PRIVS, 1)
        # The supervisor makes calls for the command, so it must have no more rights than that has.
        linux.call("capset", linux.pack((4, _CAPABILITY_VERSION), (4, 0)), bytes(24))
        ours, theirs = _socket.socketpair()
        if not (child := os.fork()):
            self._become_shell(rules, version, theirs, outputs)
        theirs.close()
        problem, rights, _, _ = ours.recvmsg(4096, _socket.CMSG_SPACE(4))
        if not rights:
            raise OSError(*marshal.loads(problem))
        self.listeners.append(memoryview(rights[0][2]).cast("i")[0])
        return child

    def serve(self, listener: int) -> None:
        try:
            notice = Notice(listener)
        except OSError:
            return  # The caller was interrupted.
        try:
            if notice.name == "connect":
                sockets.connect(notice, self._config)
            elif notice.name in seccomp.SIGNALLING:
                _check_signal(notice)
                notice.let_through()
            else:
                (sockets.listen if notice.name == "listen" else attributes.change)(
                    notice, self._config
                )
                notice.reply()
        except OSError as error:
            notice.reply(error.errno or errno.EPERM)
        except RuntimeError:  # There are too many threads.
            notice.reply(errno.EAGAIN)

    def processes(self) -> list[bytes]:
        """The supervisor's descendants. It adopts every orphan, so none can leave that set."""
        children: dict[int, list[bytes]] = {}
        for pid in filter(bytes.isdigit, os.listdir(b"/proc")):
            children.setdefault(_parent(pid), []).append(pid)
        found = children.pop(os.getpid(), [])
        for pid in found:
            found += children.pop(int(pid), [])
        return found

    def has_orphans(self) -> bool:
        return False

    def excess(self) -> str:
        return usage.excess(self.processes(), *self._config.limits)

    def names(self) -> list[bytes]:
        return usage.names(self.processes()[:100])

    def _become_shell(
        self, rules: int, version: int, channel: _socket.socket, outputs: list[int]
    ) -> None:
        try:
            linux.call("prctl", _SET_PDEATHSIG, _SIGKILL)
            linux.call("landlock_restrict_self", rules, 0)
            listener = seccomp.install(check_signals=version < landlock.SIGNALS_SCOPED)
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, linux.pack((4, listener)))
            channel.sendmsg([b"."], [rights])
            execute(self._config.arguments, self._config, outputs)
        except OSError as error:
            channel.send(marshal.dumps((error.errno, error.strerror)))
        finally:
            os._exit(126)


def _check_signal(notice: Notice) -> None:
    """A group counts as its leader, or as one of its members if that has gone."""
    target = notice.integers[0]
    if notice.name == "kill" and target == 0:
        return  # The shell has a session of its own, and no group reaches beyond a session.
    candidates = [b"%d" % abs(target)]
    if notice.name == "kill" and target < -1:
        everyone = filter(bytes.isdigit, os.listdir(b"/proc"))
        candidates = [pid for pid in everyone if _status(pid)[2:3] == candidates]
    if not any(map(_status, candidates)):
        raise OSError(errno.ESRCH, "")
    ancestor = _parent(candidates[0])
    while ancestor not in (0, os.getpid()):
        ancestor = _parent(b"%d" % ancestor)
    if not ancestor:
        raise OSError(errno.EPERM, "")


def _parent(pid: bytes) -> int:
    return int(fields[1]) if (fields := _status(pid)) else 0


def _status(pid: bytes) -> list[bytes]:
    """From /proc/PID/stat: the state, the parent, the group, and then the rest."""
    return usage.read(pid, b"stat").rpartition(b")")[2].split(None, 3)
