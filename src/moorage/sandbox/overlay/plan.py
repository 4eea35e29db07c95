"""Deciding what of the host a sandbox shows, and as whom its commands run."""

import os
import pwd

from moorage.core.effects import FOLDER
from moorage.core.errors import SandboxError
from moorage.core.sandbox import SandboxSpec
from moorage.core.scope import WHOLE
from moorage.sandbox import environment, toolchains
from moorage.sandbox.overlay.supervisor import wire
from moorage.sandbox.paths import is_within, within_any

HOME = "/home/sandbox"
_PRIVATE = {HOME: "home", "/tmp": "tmp", "/var/tmp": "var-tmp"}
_PROGRAMS = "/run/bin"
_HARDWARE = ("/sys/devices/system/cpu", "/sys/kernel/mm")

_Mount = tuple[int, str, str]


def make_plan(spec: SandboxSpec, directory: str, first: str) -> wire.Plan:
    """`first` is the directory of the supervisor whose home and /tmp this one shares."""
    roots = [os.path.realpath(root.path) for root in spec.roots]
    hidden = [os.path.realpath(path) for path in (*spec.hidden, spec.scratch)]
    found = toolchains.discover(os.environ, roots, hidden)
    user = _user(roots[0])
    shell = _shell(roots)
    variables = environment.for_commands(os.environ, HOME, _account_name(user[0]), shell)
    variables |= found.variables | {"PWD": roots[0]}
    variables["PATH"] += f":{_PROGRAMS}"
    private = {path: f"{first}/{name}" for path, name in _PRIVATE.items()}
    if spec.scope == WHOLE:  # A cache may hold copies of what a scope is meant to hide.
        private[f"{HOME}/.cache"] = f"{os.path.realpath(spec.scratch)}/cache-{user[0]}"
    mounts = _mounts(private, found.paths, [*hidden, *found.credentials], roots)
    files = {
        f"{_PROGRAMS}/{name}": b"#!%s\n%s" % (os.fsencode(shell), script)
        for name, script in spec.programs.items()
    }
    if directory == first:
        files[f"{HOME}/.gitconfig"] = environment.git_identity(os.environ, roots)
    encode = os.fsencode
    return wire.Plan(
        directory=encode(directory),
        roots=[encode(root) for root in roots],
        mounts=[(kind, encode(path), encode(source)) for kind, path, source in mounts],
        covered=[encode(path) for path in hidden if within_any(path, roots)],
        shell=encode(shell),
        environment={encode(name): encode(value) for name, value in variables.items()},
        files={encode(path): content for path, content in files.items()},
        user=user,
    )


def scope_mounts(spec: SandboxSpec) -> tuple[list[bytes] | None, list[bytes], list[bytes]]:
    """The paths to keep, to forbid and to freeze, for one command."""
    scope = spec.scope
    if scope == WHOLE:
        return None, [], []
    folder, *others = (os.path.realpath(root.path) for root in spec.roots)

    def real(paths: tuple[str, ...]) -> list[str]:
        found = {os.path.realpath(os.path.join(folder, path)) for path in paths}
        inside = {path for path in found if is_within(path, folder)}
        return sorted(path for path in inside if not within_any(path, inside - {path}))

    hidden, frozen = real(scope.hidden), real(scope.read_only)
    if not scope.can_read(".git"):
        hidden += others
    elif not scope.can_write(FOLDER, b".git"):
        frozen += others
    only = None if scope.only is None or real(scope.only) == [folder] else real(scope.only)
    return (
        None if only is None else [*map(os.fsencode, only)],
        [*map(os.fsencode, hidden)],
        [*map(os.fsencode, frozen)],
    )


def check_roots(spec: SandboxSpec) -> None:
    scratch = os.path.realpath(spec.scratch)
    for root in (os.path.realpath(root.path) for root in spec.roots):
        for own in (scratch, HOME, "/run", "/dev", "/proc"):
            if is_within(own, root):
                raise SandboxError(
                    f"The sandbox's own files ({own}) would lie inside {root}.",
                    "Open a narrower folder, and keep MOORAGE_HOME outside it.",
                )


def _mounts(
    private: dict[str, str], shown: list[str], hidden: list[str], roots: list[str]
) -> list[_Mount]:
    mounts: list[_Mount] = [(wire.PRIVATE, path, source) for path, source in private.items()]
    sources: dict[str, str] = {}
    for path in (*toolchains.SYSTEM, *_HARDWARE):
        if os.path.islink(path) and within_any(os.path.realpath(path), ["/usr"]):
            mounts.append((wire.LINK, path, os.path.realpath(path)))
        elif os.path.isdir(path):
            sources[path] = os.path.realpath(path)
    sources |= {path: os.path.realpath(path) for path in shown if os.path.exists(path)}
    mounts += [(wire.SHOW, path, source) for path, source in sources.items()]
    # A home or a state directory may lie inside something that is shown, under any of its names.
    for secret in (*hidden, *toolchains.homes(os.environ)):
        for path, source in (*sources.items(), ("/etc", "/etc")):
            if is_within(secret, source) and (secret != source or secret in hidden):
                mounts.append((wire.COVER, path + secret[len(source) :], ""))
    outside = [mount for mount in mounts if not within_any(mount[1], roots)]
    return sorted(set(outside), key=lambda mount: (mount[1], mount[0]))


def _user(folder: str) -> tuple[int, int]:
    """Without capabilities root cannot write another user's files, so it acts as their owner."""
    status = os.stat(folder)
    if os.geteuid() == 0 and status.st_uid != 0:
        return status.st_uid, status.st_gid
    return os.geteuid(), os.getegid()


def _account_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return "sandbox"


def _shell(roots: list[str]) -> str:
    """The system's own bash: one from the folder could be replaced by a command."""
    if os.access("/bin/bash", os.X_OK):
        return "/bin/bash"
    if found := toolchains.trusted_program("bash", os.environ, roots):
        return found
    raise SandboxError("There is no bash on this machine.", "Install it with the system's tools.")
