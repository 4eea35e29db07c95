"""What is gathered of the user's setup, and the rules that every tool's settings pass."""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from moorage.core.hosts import parse_host
from moorage.sandbox.paths import touches, within_any
from moorage.sandbox.setup.credentials import REMOVED, URL, is_secret_name, without_credentials
from moorage.sandbox.toolchains import program_among, search_path

GIT_SOURCE = "git's configuration"

_LARGEST_FILE = 4 << 20
_CERTIFICATE = rb"(?s)-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[\w\s+/=]*-----END \1-----"
_PLACE = r"\$\{|/|[a-z+]+://|(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+)(:\d+)?(/|$)"
_NAMES_CERTIFICATES = (
    *("cert", "certs", "cafile", "cafilepath", "cainfo", "cabundle", "capath"),
    *("certfile", "certdir", "certsfile", "rootsfilepath"),
)
_NAMES_PACKAGES = ("findlinks", "index", "url", "registry", "goproxy", "truststore")
# A path under such a name is where a tool writes, or finds the settings that were just read.
_NAMES_STATE = ("cache", "prefix", "tmp", "log", "config", "global", "store", "home", "bin", "path")


class Setup:
    """`host` is the user's variables, and `home` is where commands will find their own.

    `files` and `caches` are named from that home. Each of the `caches` is a directory that lasts
    between processes. `originals` are the host's files that were read, which must stay hidden, and
    `replaced` has a clean version for any that a tool cannot do without. `stores` are shown at
    their real paths, with changes kept private. `hosts` are the servers that the settings name.
    """

    def __init__(self, host: Mapping[str, str], roots: Sequence[str], home: str) -> None:
        self.host = host
        self.roots = roots
        self.home = home
        self.user_home = host.get("HOME") or os.path.expanduser("~")
        self.user_config = host.get("XDG_CONFIG_HOME") or f"{self.user_home}/.config"
        self.search_path = search_path(host, roots)
        self.variables: dict[str, str] = {}
        self.files: dict[str, bytes] = {}
        self.caches: list[str] = []
        self.shown: list[str] = []
        self.stores: list[str] = []
        self.originals: list[str] = []
        self.replaced: dict[str, bytes] = {}
        self.hosts: set[str] = set()
        self.stripped: set[str] = set()
        """The files and variables from which a credential was removed."""
        self.skipped: dict[str, str] = {}
        """Those that were left out, each with the reason."""
        self.git_signs = False
        self.cargo_home: str | None = None

    @property
    def stripped_for_packages(self) -> list[str]:
        return sorted(self.stripped - {GIT_SOURCE})

    def program(self, name: str) -> str | None:
        return program_among(name, self.search_path, self.roots)

    def expanded(self, path: str) -> str:
        return self.user_home + path[1:] if path.startswith("~/") else path

    def is_trusted(self, path: str) -> bool:
        """Whether the path is out of every command's reach."""
        return os.path.isabs(path) and not touches(path, self.roots)

    def read(self, path: str) -> bytes | None:
        with suppress(OSError, ValueError):
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                return None
            if not self.is_trusted(path):
                self.skipped[path] = "commands can change it"
            elif status.st_size > _LARGEST_FILE:
                self.skipped[path] = f"it is over {_LARGEST_FILE >> 20} MiB"
            else:
                with open(path, "rb") as file:
                    return file.read()
        return None

    def read_settings(self, path: str) -> str:
        """Empty if there is no such file."""
        if not (data := self.read(path)):
            return ""
        self.originals.append(os.path.realpath(path))
        return os.fsdecode(data).removeprefix("\ufeff")

    def write(self, name: str, text: str) -> None:
        if text:
            self.files[name] = os.fsencode(text)

    def carried(self, source: str, name: str, value: str) -> str | None:
        """A package manager's setting as commands get it, or `None` if they do not."""
        plain = "".join(filter(str.isalnum, name.lower()))
        if "\0" in name + value:
            self.skipped[source] = "it is not UTF-8 text"
            return None
        if "proxy" in plain and not plain.startswith("go"):
            return None  # The sandbox has Moorage's.
        is_path = value.startswith(("/", "~/"))
        if is_path and plain.endswith(_NAMES_CERTIFICATES) and not is_secret_name(name):
            return self.certificates(self.expanded(value))
        if (clean := self.cleaned(source, name, value)) is None:
            return None
        self.note_hosts(clean)
        if plain == "directory" or any(part in plain for part in _NAMES_PACKAGES):
            places = (word.removeprefix("file://") for word in clean.replace(",", " ").split())
            self.shown += [self.expanded(each) for each in places if each.startswith(("/", "~/"))]
        elif is_path and any(part in plain.removeprefix("npmconfig") for part in _NAMES_STATE):
            return None
        return self.expanded(clean)

    def cleaned(self, source: str, name: str, value: str) -> str | None:
        clean = None if is_secret_name(name) else without_credentials(value)
        if clean != value:
            self.stripped.add(source)
        return clean

    def with_variables(self, source: str, value: str, pattern: str = r"\$\{(\w+)\??\}") -> str:
        """Fill in the user's variables, which commands will not have, unless they look secret.

        Any variable may hold a secret, so one is taken only if it is a URL, a path or a host.
        """

        def filled(match: re.Match[str]) -> str:
            given = self.host.get(match[1], match[0])
            if is_secret_name(match[1]) or not re.match(_PLACE, given):
                self.stripped.add(source)
                return REMOVED
            return given

        return re.sub(pattern, filled, value) if "${" in value else value

    def note_hosts(self, value: str) -> None:
        for scheme, rest in re.findall(URL, value) if "://" in value else ():
            with suppress(ValueError):
                if scheme.lower().endswith(("http", "https")):
                    self.hosts.add(parse_host(rest.partition("/")[0]).pattern)

    def certificates(self, path: str) -> str:
        """Where commands find these. They get a copy, since such a file may also hold a key."""
        if within_any(path, ("/etc/ssl", "/etc/pki", "/usr", *self.roots)):
            return path
        place = f".config/certificates/{len(self.files)}"
        is_folder = os.path.isdir(path) and os.access(path, os.R_OK)
        for name in ["/" + each for each in os.listdir(path)] if is_folder else [""]:
            blocks = re.finditer(_CERTIFICATE, self.read(path + name) or b"")
            if content := b"".join(block[0] + b"\n" for block in blocks):
                self.files[place + name] = content
        return f"{self.home}/{place}"


def ini_entries(text: str, *, continues: bool = False) -> Iterator[tuple[str, str, str]]:
    """Each section, name and value. If a value `continues`, indented lines belong to it.

    Importing `configparser` would slow every cold command, and it reads only pip's form.
    """
    section, entry, indent = "", None, 0
    for line in text.splitlines():
        if not (bare := line.strip()) or bare.startswith(("#", ";")):
            continue
        if continues and entry and len(line) - len(line.lstrip()) > indent:
            entry = (*entry[:2], f"{entry[2]} {bare}".strip())
            continue
        if entry:
            yield entry
        entry, indent = None, len(line) - len(line.lstrip())
        if bare.startswith("["):
            section = bare.strip("[]")
        else:
            colon_first = continues and ":" in bare.partition("=")[0]
            name, _, value = bare.partition(":" if colon_first else "=")
            entry = (section, name.strip(), value.strip())
    if entry:
        yield entry
