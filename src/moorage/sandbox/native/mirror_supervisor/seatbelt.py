"""Confinement on macOS, by `sandbox-exec`. The proof at start-up decides whether it is used."""

import os
import subprocess

from .config import Config
from .spawning import execute

_BASE = b"""(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (subpath "/System") (subpath "/Library/Developer")
  (subpath "/Library/Frameworks") (subpath "/Applications/Xcode.app")
  (subpath "/private/var/db/timezone") (subpath "/private/var/select")
  (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"""


class Jail:
    """macOS has no way to adopt orphans, so a command's processes are those of its group."""

    def __init__(self, config: Config) -> None:
        self.listeners: list[int] = []
        self._config = config
        self._group = 0

    def start(self, outputs: list[int]) -> int:
        self._group = os.fork()
        if not self._group:
            try:
                execute(confined(self._config), self._config, outputs)
            finally:
                os._exit(126)
        return self._group

    def serve(self, listener: int) -> None:
        """Seatbelt decides everything itself, so there is no listener."""

    def processes(self) -> list[bytes]:
        return [row[0] for row in self._table()]

    def has_orphans(self) -> bool:
        return bool(self._table())

    def excess(self) -> str:
        table, (memory, processes) = self._table(), self._config.limits
        if len(table) > processes:
            return "processes"
        return "memory" if 1024 * sum(int(row[2]) for row in table) > memory else ""

    def names(self) -> list[bytes]:
        return [os.path.basename(row[-1]) for row in self._table()[:100]]

    def _table(self) -> list[list[bytes]]:
        listing = subprocess.check_output(["/bin/ps", "-axo", "pid=,pgid=,rss=,comm="])
        rows = (line.split(None, 3) for line in listing.splitlines())
        return [row for row in rows if int(row[1]) == self._group]


def confined(config: Config) -> list[bytes]:
    """The command line. Paths go in as parameters, so that none is read as profile text."""
    profile = _BASE + b'(allow network-outbound (remote tcp "localhost:%d"))\n' % config.gateway
    parameters: list[bytes] = []
    for rule, paths in (
        (b"allow file-read*", config.readable),
        (b"deny file-read-data", config.unreadable),
        (b"allow file-read* file-read-data file-write*", config.writable),
    ):
        for path in paths:
            profile += b'(%s (subpath (param "P%d")))\n' % (rule, len(parameters))
            parameters.append(b"-DP%d=%s" % (len(parameters), path))
    return [b"/usr/bin/sandbox-exec", b"-p", profile, *parameters, b"--", *config.arguments]
