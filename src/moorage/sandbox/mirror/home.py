"""What a mirror's commands are given besides the copy: a home, a temporary folder and tools."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from moorage.core.sandbox import SandboxSpec
from moorage.core.scope import WHOLE
from moorage.sandbox import environment, toolchains
from moorage.sandbox.mirror.copy import Copy
from moorage.sandbox.paths import is_within, within_any

_FACTS = ("/proc", *toolchains.HARDWARE)
_SETTINGS = ("/etc", "/usr/local/etc")
_SECRET_SETTINGS = ("environment", "npmrc", "pip.conf", "netrc")


class SandboxHome:
    def __init__(self, spec: SandboxSpec, directory: str, landlock: int) -> None:
        self.landlock = landlock
        self._roots = [os.path.realpath(root.path) for root in spec.roots]
        self.shell = environment.find_shell(self._roots)
        self.sockets = f"{directory}/sockets"
        home, temporary, programs = (f"{directory}/{name}" for name in ("home", "tmp", "bin"))
        for path in (home, temporary, programs, self.sockets):
            os.mkdir(path, 0o700)
        self.writable = [home, temporary]
        if spec.scope == WHOLE:  # A cache may hold copies of what a scope is meant to hide.
            cache = f"{os.path.realpath(spec.scratch)}/cache-{os.geteuid()}"
            os.makedirs(cache, 0o700, exist_ok=True)
            os.symlink(cache, f"{home}/.cache")
            self.writable.append(cache)
        _write(f"{home}/.gitconfig", environment.git_identity(os.environ, self._roots), 0o644)
        for name, script in spec.programs.items():
            _write(f"{programs}/{name}", b"#!%s\n%s" % (os.fsencode(self.shell), script), 0o755)

        hidden = [os.path.realpath(path) for path in (*spec.hidden, spec.scratch)]
        found = toolchains.discover(os.environ, self._roots, hidden)
        settings = {os.path.realpath(path) for path in _SETTINGS}
        shown = {*map(os.path.realpath, (*toolchains.SYSTEM, *_FACTS, *found.paths)), *settings}
        self.readable = [*sorted(shown), programs]
        secrets = (*hidden, *self._roots, *found.credentials, *toolchains.homes(os.environ))
        self.unreadable = [path for path in secrets if within_any(path, shown)]
        self.unreadable += [path for top in settings for path in _private_settings(top)]
        user = environment.account_name(os.geteuid())
        self._variables = environment.for_commands(os.environ, home, user, self.shell)
        self._variables |= found.variables | {"TMPDIR": temporary}
        self._variables["PATH"] += f":{programs}"

    def variables(self, copy: Copy) -> dict[str, str]:
        """Those of a new shell. A path in a root, such as a `.venv`, leads to the copy."""

        def moved(path: str) -> str:
            return copy.place_of(path) if within_any(path, self._roots) else path

        return {n: ":".join(map(moved, value.split(":"))) for n, value in self._variables.items()}

    def unlock(self) -> None:
        """Whatever the last command did to them."""
        for path in self.writable:
            os.chmod(path, 0o700)

    def git_link(self, copy: Copy) -> dict[bytes, bytes]:
        """A linked worktree names its git directory. In the copy it must name the copied one."""
        with suppress(OSError):
            if len(self._roots) > 1 and os.path.isfile(link := f"{self._roots[0]}/.git"):
                with open(link, "rb") as file:
                    target = os.fsdecode(file.read(4096).removeprefix(b"gitdir:").strip())
                target = os.path.realpath(os.path.join(self._roots[0], target))
                if is_within(target, self._roots[1]):
                    return {b".git": b"gitdir: %s\n" % os.fsencode(copy.place_of(target))}
        return {}


def _private_settings(directory: str) -> Iterator[str]:
    """What not every user of the machine may read."""
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            if not entry.stat().st_mode & stat.S_IROTH or entry.name in _SECRET_SETTINGS:
                yield entry.path
            elif entry.is_dir():
                yield from _private_settings(entry.path)


def _write(path: str, content: bytes, mode: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)
