"""All that a sandbox gets of the user's machine besides its roots, for either provider."""

import os
from contextlib import suppress
from itertools import islice

from moorage.core.sandbox import SandboxSpec
from moorage.sandbox import environment, toolchains
from moorage.sandbox.paths import is_within, outermost, within_any
from moorage.sandbox.setup import home as homes

_MOST_WORKTREES = 200
_SCANNED_NAMES = 2000


class Surroundings:
    """`home` is where commands find theirs.

    `shown` is read-only, `stores` may take private changes, and `covered` is hidden within either.
    `git_links` has each `.git` file outside the roots that git needs, with the directory it names.
    """

    def __init__(self, spec: SandboxSpec, home: str, uid: int) -> None:
        host = os.environ.copy()
        self.roots = roots = [os.path.realpath(root.path) for root in spec.roots]
        self.hidden = hidden = [os.path.realpath(path) for path in (*spec.hidden, spec.scratch)]
        self.setup = setup = homes.gather(host, roots, home)
        found = toolchains.discover(host, roots, hidden)
        self.shell = environment.find_shell(roots)
        self.variables = {
            **environment.for_commands(host, home, environment.account_name(uid), self.shell),
            **found.variables,
            **setup.variables,
            **spec.variables,
        }

        def narrow(paths: list[str]) -> list[str]:
            plain = map(os.path.normpath, paths)
            return [path for path in plain if toolchains.is_showable(path, host, roots, hidden)]

        self.asked = {*spec.shown, *map(os.path.realpath, spec.shown)}
        named = narrow([p for p in setup.shown if not within_any(p, toolchains.SYSTEM)])
        self.shown = outermost({*found.paths, *filter(os.path.exists, named), *self.asked})
        self.stores = narrow(setup.stores)
        self.cargo_home = next(iter(narrow([setup.cargo_home or ""])), None)
        self.covered = sorted({*found.credentials, *setup.originals} - self.asked)
        self.git_links = _git_links(roots) if spec.roots[0].shown_at is None else {}
        self.outward_links = [
            name for name, target in _links_in(roots[0]) if not self.is_visible(target)
        ]
        """The names at the top of the folder that lead to something which is not shown."""

    def is_visible(self, path: str) -> bool:
        own = ("/etc", "/dev", "/proc", self.setup.home)
        return within_any(path, (*self.roots, *self.shown, *self.stores, *toolchains.SYSTEM, *own))

    def make_home(self, directory: str, cache: str) -> None:
        homes.fill(directory, cache, self.setup, self.asked)


def _links_in(folder: str) -> list[tuple[str, str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        links = [
            entry
            for entry in islice(entries, _SCANNED_NAMES)
            if entry.is_symlink() and entry.name != ".git"
        ]
        return [(link.name, os.path.realpath(link.path)) for link in links]
    return []


def _git_links(roots: list[str]) -> dict[str, str]:
    """Those of the working tree that the folder is part of, and of the other worktrees.

    Git takes a worktree whose `.git` is missing for deleted, and prunes its record.
    """
    common = roots[-1] if roots[1:] else f"{roots[0]}/.git"
    candidates, top = [], roots[0]
    while roots[1:] and top != "/" and not os.path.lexists(f"{top}/.git"):
        top = os.path.dirname(top)
    candidates.append(f"{top}/.git")
    with suppress(OSError):
        for name in os.listdir(f"{common}/worktrees")[:_MOST_WORKTREES]:
            record = f"{common}/worktrees/{name}"
            candidates.append(os.path.normpath(os.path.join(record, _line(f"{record}/gitdir"))))
    links = {}
    for path in candidates:
        if path.endswith("/.git") and not within_any(path, roots):
            named = "" if os.path.isdir(path) else _line(path).removeprefix("gitdir: ")
            target = os.path.realpath(os.path.join(os.path.dirname(path), named or ".git"))
            if is_within(target, common):  # No command can have written this `.git`.
                links[path] = target
    return links


def _line(path: str) -> str:
    """It may be a pipe that a command has left there."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
        return os.fsdecode((file.read(4096) or b"").partition(b"\n")[0].strip().replace(b"\0", b""))
    return ""
