"""The user's effective git configuration, as one global file."""

import os
import subprocess
from typing import NamedTuple

from moorage.sandbox.setup.credentials import without_credentials
from moorage.sandbox.setup.findings import GIT_SOURCE, Setup

_VARIABLES = [f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")]
_SIGNING = ("commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign")
_CREDENTIAL_SECTIONS = ("credential", "sendemail", "imap")
# These need a key, a daemon, a proxy or a place to write that the sandbox does not have.
_LEFT_OUT = ("include.", "includeif.", "gpg.", "maintenance.", "trace2.", "core.fsmonitor")
_LEFT_OUT_NAMES = ("sshcommand", "proxy", "gitproxy", "signingkey", "storage")
_COPIED = {
    "core.excludesfile": "ignore",
    "core.attributesfile": "attributes",
    "commit.template": "template",
}
_SHOWN = ("core.hookspath", "init.templatedir")
_PROGRAMS = ("clean", "smudge", "process", "driver", "textconv", "command", "external")


class _Entry(NamedTuple):
    """`origin` is empty unless it comes from a file. A `value` of `None` means true."""

    scope: str
    origin: str
    key: str
    value: str | None


def gather(setup: Setup) -> None:
    setup.variables["GIT_CONFIG_NOSYSTEM"] = "1"
    setup.variables |= {n: setup.host[n] for n in (*_VARIABLES, "EMAIL") if n in setup.host}
    entries = _listing(setup)
    _turn_off_signing(setup, entries)
    named = {key: f"{setup.user_config}/git/{_COPIED[key]}" for key in list(_COPIED)[:2]}
    lines, changeable, may_be_planted = [], dict[str, bool](), False
    for scope, origin, key, value in entries:
        if scope in ("local", "worktree"):
            continue  # Git reads these for itself.
        if origin not in changeable:
            # If the folder holds the user's git configuration, a command can make that include any
            # file on the host. So only the user's name and email are taken from included files.
            if may_be_planted and key not in ("user.name", "user.email"):
                continue
            changeable[origin] = bool(origin) and not setup.is_trusted(origin)
            setup.originals += [os.path.realpath(origin)] if origin else []
        may_be_planted |= changeable[origin] and key.startswith("include")
        if key in _COPIED:
            named[key] = "" if changeable[origin] else setup.expanded(value or "")
        elif line := _carried(setup, key, value, may_name_files=not changeable[origin]):
            lines.append(line)
    for key, path in named.items():
        if (content := setup.read(path)) is not None:
            setup.files[name := f".config/git/{_COPIED[key]}"] = content
            lines.append(_line(key, f"{setup.home}/{name}"))
        elif path and not setup.is_trusted(path):
            setup.skipped.pop(path, None)
            lines.append(_line(key, path))
    setup.files[".gitconfig"] = os.fsencode("".join(lines))


def _listing(setup: Setup) -> list[_Entry]:
    if (git := setup.program("git")) is None:
        return []
    variables = {**setup.host, "PATH": os.pathsep.join(setup.search_path)}
    # Includes may depend on the repository, but a broken one must not cost the user's settings.
    for directory in (setup.roots[0], "/"):
        try:
            answer = subprocess.run(
                [git, "config", "--list", "--null", "--show-scope", "--show-origin"],
                cwd=directory,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=5,
            )
        except (OSError, subprocess.TimeoutExpired):
            continue
        if answer.returncode == 0:
            fields = os.fsdecode(answer.stdout).split("\0")
            return [*map(_entry, fields[::3], fields[1::3], fields[2::3])]
    setup.skipped[GIT_SOURCE] = "`git config --list` fails"
    return []


def _entry(scope: str, origin: str, setting: str) -> _Entry:
    key, has_value, value = setting.partition("\n")
    path = origin.removeprefix("file:") if origin.startswith("file:") else ""
    return _Entry(scope, path, key, value if has_value else None)


def _turn_off_signing(setup: Setup, entries: list[_Entry]) -> None:
    last = {entry.key: entry for entry in entries if entry.key in _SIGNING}
    on = [e for e in last.values() if str(e.value).lower() not in ("false", "no", "off", "0", "")]
    setup.git_signs = any(entry.key != "push.gpgsign" for entry in on)
    if own := [entry.key for entry in on if entry.scope in ("local", "worktree")]:
        setup.variables["GIT_CONFIG_PARAMETERS"] = " ".join(f"'{key}=false'" for key in own)


def _carried(setup: Setup, key: str, value: str | None, *, may_name_files: bool) -> str | None:
    section, name = key.partition(".")[0], key.rpartition(".")[2]
    if key in _SIGNING or key.startswith(_LEFT_OUT) or name in _LEFT_OUT_NAMES:
        return None
    if section == "url" and key.startswith(("url.ssh://", "url.git@")):
        return None  # The sandbox has no SSH key, so a URL must not be rewritten to use SSH.
    # An alias may have any name, and a subsection may be a URL.
    clean = setup.cleaned(GIT_SOURCE, "" if section == "alias" else name, value or "")
    clean_key = without_credentials(key.removesuffix(f".{name}")) if ":" in key else key
    if clean is None or clean_key is None or section in _CREDENTIAL_SECTIONS:
        setup.stripped.add(GIT_SOURCE)
        return None
    key = f"{clean_key}.{name}" if ":" in key else key
    if value is None:
        return _line(key, None)
    for start in ("!", " ", '"'):  # In the sandbox, ~ is another home.
        clean = clean.replace(f"{start}~/", f"{start}{setup.user_home}/")
    clean = setup.expanded(clean)
    if may_name_files:
        program = clean.removeprefix("!").partition(" ")[0]
        if key in _SHOWN:
            setup.shown.append(clean)
        elif name in ("sslcainfo", "sslcapath"):
            clean = setup.certificates(clean)
        elif (section == "alias" or name in _PROGRAMS) and os.path.isfile(program):
            setup.shown.append(program)
    return _line(key, clean)


def _line(key: str, value: str | None) -> str:
    section, _, rest = key.partition(".")
    subsection, has_subsection, name = rest.rpartition(".")
    heading = f"{section} {_quoted(subsection)}" if has_subsection else section
    return f"[{heading}]\n\t{name}{'' if value is None else ' = ' + _quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
