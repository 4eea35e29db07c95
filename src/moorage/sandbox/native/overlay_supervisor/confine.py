"""Entering the namespaces, and arranging that commands inherit no privilege."""

import _socket
import os

from .. import linux
from . import wire

_OWN = 0x20000 | 0x4000000 | 0x8000000 | 0x20000000  # CLONE_NEWNS, NEWUTS, NEWIPC and NEWPID.
_SHARED = 0x10000000 | 0x40000000  # CLONE_NEWUSER and NEWNET.
_SIGKILL, _SIGCHLD = 9, 17
_SET_PDEATHSIG, _SET_DUMPABLE, _CAPBSET_DROP, _SET_SECUREBITS, _NO_NEW_PRIVS = 1, 4, 24, 28, 38
# Being user 0 grants nothing at exec, and changing user takes nothing away. Both are locked.
_SECUREBITS = 0b1111
_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP = 0x8914, 0x8916, 1


def fork_into_namespaces() -> int:
    """Like `os.fork`. The child is process 1 of new namespaces, with every capability in them."""
    mapped, announce = os.pipe()
    child = linux.call("clone", _OWN | _SHARED | _SIGCHLD)
    if child:
        _map_users(child)
        os.write(announce, b".")
    os.close(announce)
    if not child and not os.read(mapped, 1):
        os._exit(1)
    os.close(mapped)
    return child


def fork_beside(namespaces: list[int]) -> int:
    """The same, within the user and network namespaces of another supervisor."""
    for namespace in namespaces:
        linux.call("setns", namespace, 0)
        os.close(namespace)
    return linux.call("clone", _OWN | _SIGCHLD)


def shared_descriptors() -> list[int]:
    """The namespaces for `fork_beside`, and sockets on which the owner can listen inside them."""
    listener = _socket.socket(_socket.AF_INET, _socket.SOCK_STREAM)
    listener.bind(("127.0.0.1", wire.GATEWAY_PORT))
    listener.listen(1024)
    resolver = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
    resolver.bind((wire.RESOLVER, 53))
    namespaces = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("user", "net")]
    return [*namespaces, listener.detach(), resolver.detach()]


def _map_users(child: int) -> None:
    """Everyone keeps their number. Only root may map more users than itself."""
    process = b"/proc/%d/" % child
    for name, own in ((b"uid_map", os.geteuid()), (b"gid_map", os.getegid())):
        if os.geteuid() == 0:
            ranges = [line.split() for line in linux.read_file(b"/proc/self/" + name).splitlines()]
            everyone = b"".join([b"%s %s %s\n" % (first, first, n) for first, _, n in ranges])
            try:
                linux.write_file(process + name, everyone)
                continue
            except PermissionError:
                pass
        linux.write_file(process + b"setgroups", b"deny")
        linux.write_file(process + name, b"%d %d 1" % (own, own))


def become(user: tuple[int, int]) -> None:
    """Take the identity that commands will have, keeping capabilities that they will not."""
    uid, gid = user
    linux.call("prctl", _SET_SECUREBITS, _SECUREBITS)
    if user != (os.geteuid(), os.getegid()):
        os.setgroups([])
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, uid)
    linux.call("prctl", _SET_PDEATHSIG, _SIGKILL)


def raise_loopback() -> None:
    probe = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
    request = b"lo".ljust(16, b"\0") + linux.pack((24, _IFF_UP))
    linux.call("ioctl", probe.fileno(), _SIOCSIFFLAGS, request)
    # With no address but 127.0.0.1, glibc takes IPv4 for absent, and will not look such names up.
    address = linux.pack((4, _socket.AF_INET)) + _socket.inet_aton(wire.RESOLVER)
    request = b"lo:1".ljust(16, b"\0") + address.ljust(24, b"\0")
    linux.call("ioctl", probe.fileno(), _SIOCSIFADDR, request)
    probe.close()


def forbid_user_namespaces() -> None:
    """In one of its own, a command would have capabilities again. The limit is per namespace."""
    linux.write_file(b"/proc/sys/user/max_user_namespaces", b"0")


def withhold_privileges() -> None:
    """After this, whatever the supervisor executes has no capability and can gain none."""
    for capability in range(int(linux.read_file(b"/proc/sys/kernel/cap_last_cap")) + 1):
        linux.call("prctl", _CAPBSET_DROP, capability)
    linux.call("prctl", _NO_NEW_PRIVS, 1)
    linux.call("prctl", _SET_DUMPABLE, 0)
