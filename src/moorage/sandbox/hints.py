"""Telling, after a command has had trouble, what the sandbox withheld and how to allow it."""

import os
import re
import shlex
import stat
from collections.abc import Iterable, Iterator, Mapping

from moorage.core.settings import is_reserved
from moorage.core.text import inert_line, listed
from moorage.sandbox.paths import is_within, within_any
from moorage.sandbox.surroundings import Surroundings

_MOST_OF_A_KIND = 3
_MOST_WORDS = 300
_MISSING = re.compile(
    r"(?i)no such file|not found|ENOENT|does not exist|doesn't exist|permission denied|EACCES"
    r"|cannot (find|open|access|exec|run)|can't (find|open|cd)|could not (find|open|read)"
)
_WORD = re.compile(r"""[^\s'"`‘’“”:;,()<>\[\]{}|&=$*\0]+""")  # noqa: RUF001
_QUOTED = re.compile(r"""['"‘]([^'"‘’\n\0]{1,500})['"’]""")  # noqa: RUF001
_PRIVATE = (".ssh", ".aws", ".gnupg", ".kube", ".docker", ".netrc", ".git-credentials", ".pypirc")
_SHELLS_OWN = ("_", "OLDPWD", "SHLVL", "TMPDIR", "HOSTNAME", "COLUMNS", "LINES")
_REFUSED_SIGN_IN = re.compile(
    r"(?i)\b(E|HTTP |error:? |status:? |code:? |got )401\b|unauthorized"
    r"|authentication (failed|required)|Host key verification failed|No matching distribution"
    r"|could not read Username|ENEEDAUTH|Permission denied \(publickey|User for \S+:"
)
_SERVER_ADDRESS = r"http://(?:localhost|127\.0\.0\.1|0\.0\.0\.0):(\d{2,5})"
LISTENER_REMEDY = (
    "Another program holds the one seccomp listener that Linux allows. On WSL2, that is mirrored "
    "networking: set networkingMode=NAT in .wslconfig and run `wsl --shutdown`."
)
_SYMPTOMS = (
    (
        "",
        r"(?i)not a (tty|terminal)|/dev/tty|no tty|(needs|requires) an? (interactive )?terminal"
        r"|Inappropriate ioctl|not (to|from) a terminal|terminal is required",
        "A command has no terminal. Give the program the options that let it run unattended, or "
        "the user can run it with `moorage wrap -- PROGRAM`.",
    ),
    (
        "mirror",
        r"(?s)multiprocessing.*Permission|/dev/shm",
        "The mirror sandbox cannot give a command its own /dev/shm, which Python's multiprocessing "
        "needs for its locks. Use threads, or `--sandbox overlay`.",
    ),
    (
        "mirror",
        r"ERR_PNPM_(UNEXPECTED_STORE|EACCES)|EACCES.*pnpm",
        "The mirror sandbox cannot write to the user's pnpm store. Use `--sandbox overlay`.",
    ),
    (
        "mirror",
        r"(?i)unknown ?host|could not (resolve|translate) host|ENOTFOUND|EAI_AGAIN|name resolution",
        "In the mirror sandbox, only programs that use $HTTPS_PROXY can reach a host by its name. "
        "`--sandbox overlay` serves every program.",
    ),
    (
        "unassisted",
        r"(?i)cross-device link|EXDEV",
        f"A folder could not be renamed in one step, so use `mv` and `git add`. {LISTENER_REMEDY}",
    ),
    (
        "unassisted",
        r"(?i)network is unreachable|ENETUNREACH",
        f"Only programs that use $HTTPS_PROXY can connect out here. {LISTENER_REMEDY}",
    ),
)


def for_trouble(around: Surroundings, traits: str, output: str, directory: str) -> Iterator[str]:
    """`traits` has the sandbox's kind and the command's status. It began in `directory`."""
    for needs, pattern, hint in _SYMPTOMS:
        if needs in traits and re.search(pattern, output):
            yield hint
    if "timed_out" in traits and (match := re.search(_SERVER_ADDRESS, output)):
        yield (
            "A server stops at its command's time limit. To keep one open to a browser, give "
            f"`exec` a longer `--timeout` together with `--publish {match[1]}`. An agent can start "
            f"it as a background job, and run `publish {match[1]}`."
        )
    if _REFUSED_SIGN_IN.search(output):
        yield from _credentials(around, output)
    if match := re.search(r"not a git repository(: (/.*))?", output):
        yield from _git_directory(around, match[2] or os.path.realpath(f"{around.roots[0]}/.git"))
    lines = [line for line in output.splitlines() if _MISSING.search(line)]
    named = (word for line in lines for word in (*_QUOTED.findall(line), *_WORD.findall(line)))
    yield from for_paths(around, named, directory)


def for_paths(around: Surroundings, words: Iterable[str], directory: str) -> list[str]:
    hints = (_path(around, word, directory) for word in [*dict.fromkeys(words)][:_MOST_WORDS])
    return [*dict.fromkeys(filter(None, hints))][:_MOST_OF_A_KIND]


def words_of(script: str) -> list[str]:
    return [*_QUOTED.findall(script), *_WORD.findall(script)]


def for_variables(around: Surroundings, script: str, output: str, own: Mapping[str, object]) -> str:
    """`own` are the variables that the command had besides those of every shell."""
    wanted = re.findall(r"\$\{?([A-Za-z_]\w*)", script)
    for line in re.findall(
        r"(?im)^.*(?:KeyError|not set|unset|missing|required|environ).*", output
    ):
        wanted += re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", line)
    names = [
        name
        for name in dict.fromkeys(wanted)
        if name in around.setup.host and not (name in around.variables or name in own)
        if not (name in _SHELLS_OWN or is_reserved(name) or f"{name}=" in script)
    ]
    if not names:
        return ""
    return (
        f"The user's {listed(names, _MOST_OF_A_KIND)} is not passed to commands. The user can pass "
        f"it with `--env {names[0]}`, or under environment.variables in the settings."
    )


def removed_credentials(sources: Iterable[str]) -> str:
    return (
        f"Credentials were removed from what commands get of {listed(sorted(sources))}. To pass "
        "one in on purpose, the user can give `--env NAME` or `--show FILE`."
    )


def _credentials(around: Surroundings, output: str) -> Iterator[str]:
    if re.search("publickey|Host key verification|could not read Username", output):
        yield (
            "The user's SSH keys and git credentials stay outside the sandbox. Use an https:// "
            "address for a public repository, or ask the user to fetch or push."
        )
    elif around.setup.stripped_for_packages:
        yield removed_credentials(around.setup.stripped_for_packages)


def _git_directory(around: Surroundings, path: str) -> Iterator[str]:
    if os.path.isdir(path) and not around.is_visible(path):
        yield (
            f"The git directory {inert_line(path)} is not shown, because a command could have made "
            "the link to it. If it is this folder's, the user can run `git config core.worktree "
            '"$(git rev-parse --show-toplevel)"` outside the sandbox.'
        )


def _path(around: Surroundings, word: str, directory: str) -> str | None:
    setup, folder = around.setup, around.roots[0]
    path = os.path.normpath(os.path.join(directory, word))
    if is_within(path, setup.home):
        path = setup.user_home + path.removeprefix(setup.home)
    if not is_within(path, folder):
        return _withheld(around, path, f"{inert_line(path)} is outside the folder")
    here = folder
    for part in os.path.relpath(path, folder).split("/"):
        if os.path.islink(here := f"{here}/{part}"):
            target, name = os.path.realpath(here), inert_line(os.path.relpath(here, folder))
            if not is_within(target, folder):
                return _withheld(around, target, f"{name} is a link to {inert_line(target)}")
    return None


def _withheld(around: Surroundings, path: str, fact: str) -> str | None:
    private = (f"{around.setup.user_home}/{name}" for name in _PRIVATE)
    own = (*around.roots, *around.shown, "/tmp", "/var/tmp", "/run/bin", around.setup.user_home)
    if around.is_visible(path) or within_any(path, (*around.hidden, *private, *around.covered)):
        return None
    if any(is_within(place, path) for place in own) or not os.path.exists(path):
        return None
    if stat.S_ISSOCK(os.stat(path).st_mode):
        return (
            f"{inert_line(path)} is a socket of the user's machine, which commands cannot reach. "
            "If its server also has a TCP port, connect to that on localhost."
        )
    return (
        f"{fact}, and the sandbox does not show it. The user can allow reading it with "
        f"`--show {inert_line(shlex.quote(path))}`, or under environment.paths in the settings."
    )
