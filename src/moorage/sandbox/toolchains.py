"""Finding what the programs on the host's PATH need in order to run, and no more.

Nothing here is taken from a root, since commands can write there: a link that one of them planted
must not widen what the next one sees.
"""

import contextlib
import glob
import os
import pwd
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from moorage.sandbox.paths import MOST_LINKS, is_within, outermost, touches, within_any

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/nix/store")
HARDWARE = ("/sys/devices/system/cpu", "/sys/kernel/mm")

_NEVER = ("/proc", "/sys", "/dev", "/etc")
_SHARED = ("/tmp", "/var/tmp", "/var/lib", "/run/user", "/home", "/mnt", "/media", "/srv")
_SHARED_IN_HOME = (".local/share", ".local/state", ".config", ".cache")
_PROGRAM_DIRECTORIES = ("bin", "sbin", "shims", "condabin")
# What shows a directory to be one installation, and not a project that happens to have a `bin`.
_SIGNS = (
    "pyvenv.cfg",
    "conda-meta",
    "lib/node_modules",
    "lib/rustlib",
    "lib/ruby",
    "lib/jvm.cfg",
    "pkg/tool",
    "Cellar",
    "lib/python3*/os.py",
    "libexec/*env",
    "bin/m2.conf",
    "lib/gradle-*.jar",
)
_MANAGERS = (".pyenv", ".rbenv", ".nodenv", ".goenv", ".nvm", ".asdf", ".volta", ".sdkman", "mise")
_CREDENTIALS = (
    "credentials",
    "credentials.toml",
    ".npmrc",
    "etc/npmrc",
    "versions/node/*/etc/npmrc",
    ".pypirc",
    ".netrc",
    ".condarc",
    ".env",
    ".git-credentials",
    "pip.conf",
)
# Passed on when the directory is visible. A default is relative to the user's home.
_VARIABLES = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "NVM_DIR": ".nvm",
    "RUSTUP_HOME": ".rustup",
    "VOLTA_HOME": ".volta",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "GOROOT": None,
    "JAVA_HOME": None,
    "VIRTUAL_ENV": None,
    "CONDA_PREFIX": None,
}


class Toolchains(Struct, frozen=True):
    """`paths` are to be shown read-only, beside `SYSTEM`, and `credentials` hidden within them."""

    paths: list[str]
    credentials: list[str]
    variables: dict[str, str]


def discover(host: Mapping[str, str], roots: Sequence[str], hidden: Sequence[str]) -> Toolchains:
    finder = _Finder(homes(host), roots, hidden)
    home = host.get("HOME") or os.path.expanduser("~")
    places = {
        name: os.path.normpath(host.get(name) or os.path.join(home, default or ""))
        for name, default in _VARIABLES.items()
        if default or host.get(name)
    }
    directories = search_path(host, roots)
    for directory in directories:
        finder.add_programs(directory)
    # Interpreters that a folder's own virtual environment may link to.
    finder.add(places["UV_PYTHON_INSTALL_DIR"])
    finder.add(places["PYENV_ROOT"] + "/versions")
    if any(os.path.exists(f"{directory}/rustup") for directory in directories):
        finder.add(places["RUSTUP_HOME"])
    variables = {
        name: place
        for name, place in places.items()
        if within_any(place, (*finder.found, *SYSTEM, *roots)) and os.path.isdir(place)
    }
    if f"{home}/.local/bin" in directories:
        for packages in _matches(home, ".local/lib/python3*"):
            finder.add(packages)
            variables["PYTHONUSERBASE"] = f"{home}/.local"
    paths = finder.outermost()
    credentials = {
        os.path.realpath(match)
        for path in finder.found.union(map(os.path.dirname, directories))
        for name in _CREDENTIALS
        for match in _matches(path, name)
        if os.path.isfile(match)
    }
    return Toolchains(paths, sorted(credentials), variables)


def is_showable(
    path: str, host: Mapping[str, str], roots: Sequence[str], hidden: Sequence[str]
) -> bool:
    """Whether a place that a setting names is narrow enough, and out of any command's hands."""
    return _Finder(homes(host), roots, hidden).is_showable(path)


def homes(host: Mapping[str, str]) -> list[str]:
    found = [host.get("HOME", "")]
    with contextlib.suppress(KeyError):
        found.append(pwd.getpwuid(os.geteuid()).pw_dir)
    real = {os.path.realpath(home) for home in found if os.path.isabs(home)}
    # Service accounts are given the likes of / or /usr/sbin, which are nobody's home.
    return sorted(real.difference(["/", "/usr/bin", "/usr/sbin", *SYSTEM]))


def trusted_program(name: str, host: Mapping[str, str], roots: Sequence[str]) -> str | None:
    """Find a program that is safe to run on the host, because no command could have written it."""
    return program_among(name, search_path(host, roots), roots)


def program_among(name: str, directories: Sequence[str], roots: Sequence[str]) -> str | None:
    for directory in directories:
        path = f"{directory}/{name}"
        if os.path.isfile(path) and os.access(path, os.X_OK) and not touches(path, roots):
            return path
    return None


def search_path(host: Mapping[str, str], roots: Sequence[str]) -> list[str]:
    """The directories on PATH that no command can have had a hand in."""
    entries = [entry for entry in host.get("PATH", os.defpath).split(":") if os.path.isabs(entry)]
    unique = dict.fromkeys("/" + os.path.normpath(entry).lstrip("/") for entry in entries)
    return [entry for entry in unique if os.path.isdir(entry) and not touches(entry, roots)]


class _Finder:
    def __init__(self, homes: list[str], roots: Sequence[str], hidden: Sequence[str]) -> None:
        self.found: set[str] = set()
        self._roots = roots
        self._homes = homes
        self._hidden = (*hidden, *_NEVER)
        self._seen: set[str] = set()
        in_homes = [f"{home}/{name}" for home in homes for name in _SHARED_IN_HOME]
        self._too_wide = (*_SHARED, *in_homes, *roots, f"/run/user/{os.geteuid()}")

    def add(self, path: str) -> bool:
        """Show a path, under its own name and its real one, unless that would show too much."""
        if not (os.path.exists(path) and self.is_showable(path)):
            return False
        self.found.update((path, os.path.realpath(path)))
        return True

    def is_showable(self, path: str) -> bool:
        real = os.path.realpath(path)
        return not (
            not os.path.isabs(path)
            or within_any(real, self._hidden)
            or any(is_within(wide, real) for wide in self._too_wide)
            or touches(path, self._roots)
        )

    def add_programs(self, directory: str) -> None:
        if directory in self._seen:
            return
        self._seen.add(directory)
        # The system's own programs are many, and link nowhere else.
        if self._is_system(os.path.realpath(directory)) and directory != "/usr/local/bin":
            self.add(directory)
        elif self._add_installation(directory) or self.add(directory):
            with contextlib.suppress(OSError), os.scandir(directory) as entries:
                for link in [entry.path for entry in entries if entry.is_symlink()]:
                    self._add_linked_program(link)

    def outermost(self) -> list[str]:
        return outermost(path for path in self.found if not self._is_system(path))

    def _is_system(self, path: str) -> bool:
        return within_any(path, SYSTEM) and not within_any(path, self._homes)

    def _add_linked_program(self, link: str) -> None:
        """Follow the likes of ~/.local/bin/black into the environment that pipx made for it."""
        if not os.path.isfile(link) or not os.access(link, os.X_OK):
            return
        for _ in range(MOST_LINKS):
            link = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
            if within_any(link, self._roots):
                return
            is_shown = self._is_system(link) or within_any(link, self.found)
            if not is_shown and not self._add_installation(os.path.dirname(link)):
                self.add(link)
            if not os.path.islink(link):
                return

    def _add_installation(self, directory: str) -> bool:
        """Show the whole installation that a directory of programs belongs to, if there is one."""
        parts = directory.split("/")
        for index, part in enumerate(parts):
            if part in _MANAGERS and self.add("/".join(parts[: index + 1])):
                return True
        prefix = os.path.dirname(directory)
        if "/lib/node_modules/" in directory:
            return self.add(directory.partition("/lib/node_modules/")[0] + "/lib/node_modules")
        if parts[-1] not in _PROGRAM_DIRECTORIES or touches(prefix, self._roots):
            return False
        if not any(any(_matches(prefix, sign)) for sign in _SIGNS) or not self.add(prefix):
            return False
        if base := _base_interpreter(prefix):
            self.add_programs(base)
        return True


def _matches(directory: str, pattern: str) -> Iterator[str]:
    if "*" in pattern:
        # Few directories have even the first part, and globbing is slow to find that out.
        if os.access(f"{directory}/{pattern.partition('/')[0]}", os.F_OK):
            yield from glob.iglob(f"{glob.escape(directory)}/{pattern}")
    elif os.access(path := f"{directory}/{pattern}", os.F_OK):
        yield path


def _base_interpreter(environment: str) -> str | None:
    with contextlib.suppress(OSError), open(f"{environment}/pyvenv.cfg", "rb") as settings:
        for line in settings:
            key, _, value = line.partition(b"=")
            if key.strip() == b"home":
                return os.path.normpath(os.fsdecode(value.strip()))
    return None
