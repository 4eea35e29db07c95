"""What a mirror's commands are given besides the copy: a home, a temporary folder and tools."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from moorage.core.sandbox import SandboxSpec
from moorage.core.scope import WHOLE
from moorage.sandbox import toolchains
from moorage.sandbox.mirror.copy import Copy
from moorage.sandbox.paths import is_within, within_any
from moorage.sandbox.surroundings import Surroundings

_FACTS = ("/proc", *toolchains.HARDWARE)
_SETTINGS = ("/etc", "/usr/local/etc")
_SECRET_SETTINGS = ("environment", "npmrc", "pip.conf", "netrc")


class SandboxHome:
    def __init__(self, spec: SandboxSpec, directory: str, landlock: int) -> None:
        self.landlock = landlock
        self.sockets = f"{directory}/sockets"
        home, temporary, programs = (f"{directory}/{name}" for name in ("home", "tmp", "bin"))
        self.around = around = Surroundings(spec, home, os.geteuid())
        self._roots, self.shell = around.roots, around.shell
        for path in (home, temporary, programs, self.sockets):
            os.mkdir(path, 0o700)
        self.writable, cache = [home, temporary], f"{home}/.cache"
        if spec.scope == WHOLE:  # A cache may hold copies of what a scope is meant to hide.
            cache = f"{os.path.realpath(spec.scratch)}/cache-{os.geteuid()}"
            os.symlink(cache, f"{home}/.cache")
            self.writable.append(cache)
        os.makedirs(cache, 0o700, exist_ok=True)
        around.make_home(home, cache)
        for name, script in spec.programs.items():
            _write(f"{programs}/{name}", b"#!%s\n%s" % (os.fsencode(self.shell), script), 0o755)

        settings = {os.path.realpath(path) for path in _SETTINGS}
        places = (*toolchains.SYSTEM, *_FACTS, *around.shown, *around.stores)
        shown = {*map(os.path.realpath, places), *settings}
        self.readable = [*sorted(shown), programs]
        homes = [path for path in toolchains.homes(os.environ) if path not in around.asked]
        secrets = (*around.hidden, *self._roots, *around.covered, *around.setup.replaced, *homes)
        self.unreadable = [path for path in secrets if within_any(path, shown)]
        self.unreadable += [path for top in settings for path in _private_settings(top)]
        self._variables = {"TMPDIR": temporary, **around.variables}
        self._variables["PATH"] += f":{programs}"
        # Java finds the user's home in the password file, which is the host's here.
        self._variables["GRADLE_USER_HOME"] = f"{home}/.gradle"
        options = self._variables.get("MAVEN_OPTS", "")
        self._variables["MAVEN_OPTS"] = f"{options} -Duser.home={home}".strip()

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
        """A `.git` file or link names the git directory. In the copy it must name the copy."""
        with suppress(OSError):
            if len(self._roots) > 1 and os.path.exists(link := f"{self._roots[0]}/.git"):
                start, target = b"", link
                if os.path.isfile(link):
                    with open(link, "rb") as file:
                        target = os.fsdecode(file.read(4096).removeprefix(b"gitdir:").strip())
                    start = b"" if os.path.islink(link) else b"gitdir: "
                target = os.path.realpath(os.path.join(self._roots[0], target))
                if is_within(target, self._roots[1]):
                    return {b".git": start + os.fsencode(copy.place_of(target))}
        return {}

    def surround(self, copy: Copy) -> list[str]:
        """Put beside the copy what relative paths lead to. Return the files that are made."""
        for path in self.around.asked:
            with suppress(OSError):
                os.symlink(path, copy.free_place(path))
        written = []
        for path, target in self.around.git_links.items():
            with suppress(OSError):
                content = b"gitdir: %s\n" % os.fsencode(copy.place_of(target))
                _write(place := copy.free_place(path), content, 0o644)
                written.append(place)
        return written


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
