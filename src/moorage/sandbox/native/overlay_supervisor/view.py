"""Building the filesystem that commands see, from an empty root."""

import os
import stat

from .. import linux
from ..linux import NO_DEVICES, NO_EXEC, NO_SETUID, READ_ONLY
from . import wire

_SAFE = NO_SETUID | NO_DEVICES
_DEVICES = (b"null", b"zero", b"full", b"random", b"urandom", b"tty")
_DEVICE_LINKS = {
    b"fd": b"/proc/self/fd",
    b"stdin": b"/proc/self/fd/0",
    b"stdout": b"/proc/self/fd/1",
    b"stderr": b"/proc/self/fd/2",
    b"ptmx": b"pts/ptmx",
}
_EMPTY_FILE, _FORBIDDEN_FILE = b"/run/empty", b"/run/forbidden"
_SECRET_SETTINGS = (b"environment", b"npmrc", b"pip.conf", b"netrc")
_LARGEST_COPY = 1 << 20
_NO_ACCESS_TIMES = 0x10
_SET_FLAG, _SET_STRING, _CREATE = 0, 1, 6
_CLOSE_ON_EXEC = 1
_FROM_DESCRIPTOR = 4


def enter(plan: wire.Plan) -> tuple[int, list[list[int]], int]:
    """Build the view and move into it.

    Return the supervisor's directory, each root's lower layers from the top, and the file to which
    shells report.
    """
    linux.stop_mount_propagation()
    view = _View(plan.directory)
    view.add_devices()
    view.add_settings(plan)
    for kind, path, source in plan.mounts:
        view.add(kind, path, source)
    if os.access(b"/usr/local/etc", os.R_OK | os.X_OK) and not os.path.islink(b"/usr/local/etc"):
        view.cover_secrets(b"/usr/local/etc")
    for path, content in plan.files.items():
        os.makedirs(os.path.dirname(view.top + path), exist_ok=True)
        linux.write_file(view.top + path, content, 0o755 if content.startswith(b"#!") else 0o644)
    report = view.add_report()
    lowers = [[view.add_lower(*pair)] for pair in zip(plan.sources, plan.roots, strict=True)]
    for index, layer in enumerate(plan.layers):
        lowers[index].insert(0, view.add_layer(layer, b"/run/branch%d" % index))
    directory = view.add_slots()
    view.move_in()
    return directory, lowers, report


def overlay(directory: int, upper: str, work: str, lowers: list[int]) -> int:
    """A new mount, attached nowhere. `upper` and `work` are in `directory`."""
    # Naming layers by descriptor keeps commas and colons in real paths out of the options.
    base = linux.by_descriptor(directory) + b"/"
    context = linux.call("fsopen", b"overlay", _CLOSE_ON_EXEC)
    try:
        for option, value in (
            (b"lowerdir", b":".join(map(linux.by_descriptor, lowers))),
            (b"upperdir", base + upper.encode()),
            (b"workdir", base + work.encode()),
            # Where a kernel turns these on by default, the upper layer is no longer plain files.
            (b"index", b"off"),
            (b"metacopy", b"off"),
        ):
            linux.call("fsconfig", context, _SET_STRING, option, value, about=b"overlay")
        for option in (b"userxattr", b"volatile"):
            linux.call("fsconfig", context, _SET_FLAG, option, about=b"overlay")
        linux.call("fsconfig", context, _CREATE, about=b"overlay")
        # A file that was copied up then keeps its old access time, by which it can be told.
        attributes = linux.NO_SETUID | linux.NO_DEVICES | _NO_ACCESS_TIMES
        return linux.call("fsmount", context, _CLOSE_ON_EXEC, attributes)
    finally:
        os.close(context)


def attach(mount: int, path: bytes) -> None:
    linux.call("move_mount", mount, b"", linux.AT_FDCWD, path, _FROM_DESCRIPTOR, about=path)


def cover(path: bytes, top: bytes = b"") -> None:
    """Put something empty over a path."""
    if os.path.isdir(top + path):
        linux.mount(b"tmpfs", top + path, _SAFE | READ_ONLY, b"mode=755")
    elif os.path.exists(top + path):
        linux.bind(top + _EMPTY_FILE, top + path, _SAFE | READ_ONLY)


def forbid(path: bytes) -> None:
    """Put something over a path that can be neither read nor written."""
    if os.path.isdir(path):
        linux.mount(b"tmpfs", path, _SAFE | READ_ONLY, b"mode=0")
    else:
        linux.bind(_FORBIDDEN_FILE, path, _SAFE | READ_ONLY)


def freeze(path: bytes) -> None:
    linux.bind(path, path, _SAFE | READ_ONLY)


def narrow(folder: bytes, paths: list[bytes]) -> None:
    """Leave nothing in the folder but these paths, none of which is inside another."""
    kept = {path: os.open(path, linux.O_PATH) for path in paths if os.path.exists(path)}
    linux.mount(b"tmpfs", folder, _SAFE, b"mode=755")
    for path, fd in kept.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if stat.S_ISDIR(os.fstat(fd).st_mode):
            os.mkdir(path)
        else:
            linux.write_file(path, b"")
        linux.bind(linux.by_descriptor(fd), path, _SAFE)
        os.close(fd)
    linux.restrict(folder, READ_ONLY)


class _View:
    def __init__(self, directory: bytes) -> None:
        self.top = directory + b"/view"
        self._directory = directory
        self._scaffolds: list[bytes] = []
        self._writable: list[bytes] = []
        os.mkdir(directory + b"/layers")
        self._scaffold(b"")
        os.mkdir(self.top + b"/run")
        linux.write_file(self.top + _EMPTY_FILE, b"", 0o444)
        linux.write_file(self.top + _FORBIDDEN_FILE, b"", 0)

    def add(self, kind: int, path: bytes, source: bytes) -> None:
        if kind == wire.LINK:
            self._make_way(path)
            os.symlink(source, self.top + path)
        elif kind == wire.SHOW:
            self._bind(source, path, _SAFE | READ_ONLY)
        elif kind == wire.PRIVATE:
            os.makedirs(source, 0o700, exist_ok=True)
            self._bind(source, path, _SAFE)
            self._writable.append(path)
        elif kind == wire.STORE:
            self._add_store(source, path)
        elif os.path.isdir(self.top + path):
            self._scaffold(path)
        else:
            cover(path, self.top)

    def add_lower(self, source: bytes, root: bytes) -> int:
        """A root lies read-only beneath its overlays, so that no failure leaves it writable."""
        self._bind(source, root, _SAFE | READ_ONLY)
        return os.open(self.top + root, linux.DIRECTORY)

    def add_layer(self, source: bytes, path: bytes) -> int:
        """Covered, since a scope may hide some of its files."""
        layer = self.add_lower(source, path)
        cover(path, self.top)
        return layer

    def add_report(self) -> int:
        """A mount of its own, which stays writable and which no command can replace."""
        path = self.top + wire.REPORT.encode()
        linux.write_file(path, b"", 0o600)
        linux.bind(path, path, _SAFE)
        return os.open(path, os.O_RDWR)

    def add_slots(self) -> int:
        """Overlayfs takes layers only from this namespace, so mount them here, under a cover."""
        self._bind(self._directory + b"/layers", b"/run/moorage", _SAFE)
        # One level down, since `..` into the top of a covered mount leads to the cover.
        os.mkdir(self.top + b"/run/moorage/slots")
        directory = os.open(self.top + b"/run/moorage/slots", linux.DIRECTORY)
        cover(b"/run/moorage", self.top)
        return directory

    def add_devices(self) -> None:
        for name in _DEVICES:
            if os.path.exists(b"/dev/" + name):
                self._bind(b"/dev/" + name, b"/dev/" + name, NO_SETUID | READ_ONLY)
        for name, target in _DEVICE_LINKS.items():
            os.symlink(target, self.top + b"/dev/" + name)
        for filesystem, path, flags, options in (
            (b"devpts", b"/dev/pts", NO_SETUID | NO_EXEC, b"newinstance,ptmxmode=666,mode=600"),
            (b"tmpfs", b"/dev/shm", _SAFE, b"mode=1777,size=1g"),
            # Read-only, since user 0 needs no capability to write the kernel's settings there.
            (b"proc", b"/proc", _SAFE | NO_EXEC | READ_ONLY, b"hidepid=ptraceable"),
        ):
            os.mkdir(self.top + path)
            linux.mount(filesystem, self.top + path, flags, options)
        self._writable.append(b"/dev/shm")
        cover(b"/proc/keys", self.top)

    def add_settings(self, plan: wire.Plan) -> None:
        """Show the part of /etc that every user of the machine may read.

        Its own files are copied, not covered: a cover falls off when the host replaces the file
        beneath it, as it does /etc/shadow.
        """
        os.mkdir(self.top + b"/etc")
        for entry in os.scandir(b"/etc"):
            status = entry.stat(follow_symlinks=False)
            if entry.path in plan.files:
                continue
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), self.top + entry.path)
            elif not _is_public(status) or entry.name in _SECRET_SETTINGS:
                continue
            elif entry.is_file() and status.st_size <= _LARGEST_COPY:
                content = linux.read_file(entry.path)
                if entry.name == b"passwd":
                    content = _with_account(content, plan)
                linux.write_file(self.top + entry.path, content, status.st_mode & 0o777)
            else:
                self._bind(entry.path, entry.path, _SAFE | READ_ONLY)
                if entry.is_dir():
                    self.cover_secrets(entry.path)

    def move_in(self) -> None:
        for path in self._scaffolds:
            linux.restrict(path, READ_ONLY)
        os.chdir(self.top)
        linux.call("pivot_root", b".", b".")
        linux.unmount(b".")
        os.chdir("/")

    def cover_secrets(self, directory: bytes) -> None:
        for entry in os.scandir(directory):
            if entry.is_symlink():
                continue
            if not _is_public(entry.stat()):
                cover(entry.path, self.top)
            elif entry.is_dir():
                self.cover_secrets(entry.path)

    def _add_store(self, source: bytes, path: bytes) -> None:
        """Show a directory that commands may change, though only for this supervisor."""
        self._bind(source, path, _SAFE | READ_ONLY)
        os.mkdir(own := self._directory + b"/store-" + os.urandom(4).hex().encode())
        opened = [os.open(each, linux.DIRECTORY) for each in (own, source)]
        try:
            for name in ("upper", "work"):
                os.mkdir(name, dir_fd=opened[0])
            opened.append(overlay(opened[0], "upper", "work", [opened[1]]))
            attach(opened[-1], self.top + path)
        except OSError:
            return  # It stays read-only, as on a filesystem that overlayfs does not take.
        finally:
            for fd in opened:
                os.close(fd)

    def _scaffold(self, path: bytes) -> None:
        """An empty directory to hang other mounts in, read-only once they are all there."""
        os.makedirs(self.top + path, exist_ok=True)
        linux.mount(b"tmpfs", self.top + path, _SAFE, b"mode=755,size=64m")
        self._scaffolds.append(self.top + path)

    def _bind(self, source: bytes, path: bytes, restrictions: int) -> None:
        target = self.top + path
        if not os.path.exists(target):
            self._make_way(path)
            if os.path.isdir(source):
                os.mkdir(target)
            else:
                linux.write_file(target, b"")
        linux.bind(source, target, restrictions)

    def _make_way(self, path: bytes) -> None:
        """Make a mount's parents, such that no command can rename or replace them."""
        for area in self._writable:
            if path.startswith(area + b"/"):
                first, deeper, _ = path[len(area) + 1 :].partition(b"/")
                if deeper and self.top + area + b"/" + first not in self._scaffolds:
                    self._scaffold(area + b"/" + first)
        os.makedirs(os.path.dirname(self.top + path), exist_ok=True)


def _is_public(status: os.stat_result) -> bool:
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode & 0o005 == 0o005
    return stat.S_ISREG(status.st_mode) and bool(status.st_mode & stat.S_IROTH)


def _with_account(passwd: bytes, plan: wire.Plan) -> bytes:
    """Give the user the private home, and an account even if theirs is in a directory service."""
    uid, gid = (b"%d" % number for number in plan.user)
    others = [line for line in passwd.splitlines() if line.split(b":")[2:3] != [uid]]
    name, home = plan.environment[b"USER"], plan.environment[b"HOME"]
    return b"\n".join([*others, b":".join([name, b"x", uid, gid, b"", home, plan.shell]), b""])
