"""Starting bash where the last command left off, and learning where this one does.

The shell reports to a file as it exits. That file is the command's to write, so it is only data.
"""

import codecs
import os
import re
from collections.abc import Mapping

from moorage.core.sandbox import ExecRequest, ShellState
from moorage.core.settings import Limits
from moorage.core.text import inert_line, listed
from moorage.sandbox.paths import is_within

LARGEST_REPORT = 1 << 20
_LONGEST_VALUE = 32 * 1024
_MOST_IN_ALL = 128 * 1024
_LOST = b"lost\0"
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# These belong to one shell, or would change how the next one, or every program, starts.
_NOT_CARRIED = re.compile(
    r"BASH.*|SHELLOPTS|SHLVL|_|PWD|OLDPWD|IFS|PS4|ENV|POSIXLY_CORRECT|GLOBIGNORE|EXECIGNORE"
    r"|FUNCNEST|TMOUT|E?UID|PPID|S?RANDOM|SECONDS|LINENO|LD_PRELOAD|LD_AUDIT"
)
_EXPORTED = re.compile(
    rb"""^(?:declare -[b-zB-Z]+|export) (\w+)=(?:"((?:[^"\\]|\\.)*+)"|\$'((?:[^'\\]|\\.)*+)')$""",
    re.MULTILINE | re.DOTALL,
)
# With no quote, expansion or assignment, only these words can change a shell's state.
_PLAIN_SCRIPT = re.compile(rb"[\w\s./,:+@%<>|&;-]{0,1000}")
_CHANGES_STATE = re.compile(
    rb"(?:^|[\s;&|<>])\.(?![\w./])|\b(?:cd|pushd|popd|export|unset|declare|typeset|readonly|source"
    rb"|eval|set|read|readarray|mapfile|printf|for|select|let|getopts|trap|wait|coproc|fc|enable)\b"
)
_ON_EXIT = (
    b'{ builtin set +euvx; builtin export -n -- %s; { builtin printf "%%s\\0" "$PWD"; '
    b'builtin export -p; builtin printf "\\0"; } >>%s; } 2>/dev/null'
)


class ShellCarrier:
    """`fresh` is the environment of a new shell, and `report` the file, as commands see it."""

    def __init__(self, folder: str, fresh: Mapping[str, str], report: str) -> None:
        self._folder = folder
        self._fresh = {name: value for name, value in fresh.items() if _is_carried(name)}
        self._report = quoted(report)
        self._last: tuple[bytes, ShellState | None, list[str]] = (b"", None, [])

    def prelude(self, request: ExecRequest, limits: Limits) -> bytes:
        """Bash code to run before the script."""
        start = quoted(os.path.normpath(os.path.join(self._folder, request.shell.directory)))
        lines = [
            b"cd -- %s 2>/dev/null || { printf 'lost\\0' >>%s; cd -- %s || exit; }"
            % (start, self._report, quoted(self._folder)),
            b"ulimit -c 0 -f %d 2>/dev/null" % -(-limits.changed_bytes // 1024),
        ]
        if b"history" in request.script:
            lines.append(b"enable -n history")  # A script has none, and a program has its name.
        # The state may have come with an imported workspace, so its names are checked again.
        carried = {n: v for n, v in request.shell.variables.items() if _is_carried(n)}
        for name, value in {**request.variables, **carried}.items():
            if value is None:
                lines.append(b"unset %s" % name.encode())
            else:
                lines.append(b"export %s=%s" % (name.encode(), quoted(value)))
        if _is_plain(request.script):
            return b"\n".join([*lines, b""])
        passing = " ".join(["_", *request.variables]).encode()
        trap = b"trap -- %s EXIT" % quoted(_ON_EXIT % (passing, self._report))
        if b"kill" in request.script and b"trap" not in request.script:
            # An EXIT trap makes bash catch SIGTERM, unless that has a trap just then. A new child
            # catches it too for a moment, and so could outlive `job & kill $!`. A script's own
            # EXIT trap does need it caught.
            trap = b"trap : TERM; %s; trap - TERM" % trap
        return b"\n".join([*lines, trap, b""])

    def read(self, request: ExecRequest, report: bytes) -> tuple[ShellState | None, list[str]]:
        """The state that the shell reported, if it did, and notes for the model."""
        # Most commands leave the state as it was, and then say exactly what the last one said.
        if (said := report.removeprefix(_LOST)) != self._last[0]:
            self._last = (said, *self._parse(said))
        _, state, notes = self._last
        if _is_plain(request.script):
            directory = "." if report.startswith(_LOST) else request.shell.directory
            state = ShellState(directory, request.shell.variables)
        if report.startswith(_LOST):
            where = inert_line(request.shell.directory)
            notes = [f"The working directory {where} is gone, so this ran in the folder.", *notes]
        return state, [*notes]

    def _parse(self, report: bytes) -> tuple[ShellState | None, list[str]]:
        notes = []
        fields = report.split(b"\0")
        if len(fields) != 3:
            if len(report) >= LARGEST_REPORT - len(_LOST):
                notes.append("Its variables are too large, so nothing of its state carries over.")
            return None, notes
        exported = {
            match[1].decode(): os.fsdecode(_unquoted(match))
            for match in _EXPORTED.finditer(fields[1])
        }
        variables, too_long = self._differences(exported)
        if too_long:
            notes.append(f"These variables are too large to carry over: {listed(too_long)}.")
        return ShellState(self._directory(os.fsdecode(fields[0])), variables), notes

    def _directory(self, path: str) -> str:
        if path == self._folder or not path.startswith("/") or len(path) > _LONGEST_VALUE:
            return "."
        return os.path.relpath(path, self._folder) if is_within(path, self._folder) else path

    def _differences(self, exported: dict[str, str]) -> tuple[dict[str, str | None], list[str]]:
        if exported.get("PATH") != self._fresh["PATH"]:
            # A broken PATH must not leave the next command without `ls`.
            entries = [*exported.get("PATH", "").split(":"), *self._fresh["PATH"].split(":")]
            exported["PATH"] = ":".join(dict.fromkeys(filter(None, entries)))
        changed: dict[str, str | None] = {n: None for n in self._fresh if n not in exported}
        too_long, room = [], _MOST_IN_ALL
        for name, value in exported.items():
            if value == self._fresh.get(name) or not _is_carried(name):
                continue
            length = len(os.fsencode(value))
            if (size := len(name) + length) > room or length > _LONGEST_VALUE:
                too_long.append(name)
            else:
                changed[name], room = value, room - size
        return changed, too_long


def _is_plain(script: bytes) -> bool:
    """Such a script needs no trap, without which bash can also save a fork."""
    return bool(_PLAIN_SCRIPT.fullmatch(script)) and not _CHANGES_STATE.search(script)


def _is_carried(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not _NOT_CARRIED.fullmatch(name)


def quoted(text: str | bytes) -> bytes:
    return b"'" + os.fsencode(text).replace(b"\0", b"").replace(b"'", b"'\\''") + b"'"


def _unquoted(match: re.Match[bytes]) -> bytes:
    if (plain := match[2]) is not None:
        return re.sub(rb'\\([$`"\\])', rb"\1", plain) if b"\\" in plain else plain
    return re.sub(rb"\\([0-3][0-7]{2}|.)", _unescaped, match[3])


def _unescaped(escape: re.Match[bytes]) -> bytes:
    if len(escape[1]) == 3 or escape[1] in b"abfnrtv":
        return codecs.decode(escape[0], "unicode_escape").encode("latin-1")
    return b"\x1b" if escape[1] in b"Ee" else escape[1]
