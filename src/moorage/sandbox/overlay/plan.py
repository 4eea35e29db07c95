"""Deciding what of the host a sandbox shows, and as whom its commands run."""

import os

from moorage.core.effects import FOLDER, Root
from moorage.core.sandbox import WRAPPED_FILES, SandboxSpec, Wrapped
from moorage.core.scope import WHOLE
from moorage.sandbox import environment, toolchains
from moorage.sandbox.native.overlay_supervisor import wire
from moorage.sandbox.paths import is_within, resolved, within_any

HOME = "/home/sandbox"
LASTING_HOME = "/home/wrapped"
_PRIVATE = {HOME: "home", "/tmp": "tmp", "/var/tmp": "var-tmp"}
_PROGRAMS = "/run/bin"

_Mount = tuple[int, str, str]


def make_plan(spec: SandboxSpec, directory: str, first: str) -> wire.Plan:
    """`first` is the directory of the supervisor whose home and /tmp this one shares."""
    roots = [os.path.realpath(root.path) for root in spec.roots]
    places = [*map(_place, spec.roots)]
    hidden = [os.path.realpath(path) for path in (*spec.hidden, spec.scratch)]
    found = toolchains.discover(os.environ, roots, hidden)
    user = _user(roots[0])
    shell = environment.find_shell(roots)
    variables = environment.for_commands(os.environ, HOME, environment.account_name(user[0]), shell)
    variables |= found.variables | {"PWD": places[0]}
    variables["PATH"] += f":{_PROGRAMS}"
    private = {path: f"{first}/{name}" for path, name in _PRIVATE.items()}
    if spec.scope == WHOLE:  # A cache may hold copies of what a scope is meant to hide.
        private[f"{HOME}/.cache"] = f"{os.path.realpath(spec.scratch)}/cache-{user[0]}"
    mounts = _mounts(private, found.paths, [*hidden, *found.credentials], places)
    files = {
        f"{_PROGRAMS}/{name}": b"#!%s\n%s" % (os.fsencode(shell), script)
        for name, script in spec.programs.items()
    }
    if directory == first:
        files[f"{HOME}/.gitconfig"] = environment.git_identity(os.environ, roots)
    encode = os.fsencode
    return wire.Plan(
        directory=encode(directory),
        roots=[encode(place) for place in places],
        sources=[encode(root) for root in roots],
        layers=[encode(os.path.realpath(spec.layers[r.name])) for r in spec.roots if spec.layers],
        mounts=[(kind, encode(path), encode(source)) for kind, path, source in mounts],
        covered=[encode(path) for path in hidden if within_any(path, roots)],
        shell=encode(shell),
        environment={encode(name): encode(value) for name, value in variables.items()},
        files={encode(path): content for path, content in files.items()},
        user=user,
    )


def add_wrapped(plan: wire.Plan, wrapped: Wrapped) -> None:
    """A lasting home is not `HOME`, where the supervisor writes: a program may have left links."""
    for name, content in wrapped.files.items():
        plan.files[os.fsencode(f"{WRAPPED_FILES}/{name}")] = content
    if wrapped.home:
        os.makedirs(wrapped.home, 0o700, exist_ok=True)
        source = os.fsencode(f"{os.path.realpath(wrapped.home)}/{plan.user[0]}")
        plan.mounts.append((wire.PRIVATE, LASTING_HOME.encode(), source))


def scope_mounts(spec: SandboxSpec) -> tuple[list[bytes] | None, list[bytes], list[bytes]]:
    """The paths to keep, to forbid and to freeze, for one command."""
    if spec.scope == WHOLE:
        return None, [], []
    folder, *others = (os.fsencode(_place(root)) for root in spec.roots)
    scope = resolved(spec.scope, os.path.realpath(spec.roots[0].path))

    def whole(paths: tuple[str, ...]) -> list[bytes]:
        return [os.path.normpath(os.path.join(folder, os.fsencode(path))) for path in paths]

    hidden, frozen = whole(scope.hidden), whole(scope.read_only)
    if not scope.can_write(FOLDER, b".git"):
        (frozen if scope.can_read(".git") else hidden).extend(others)
    return None if scope.only is None else whole(scope.only), hidden, frozen


def _place(root: Root) -> str:
    return root.shown_at or os.path.realpath(root.path)


def _mounts(
    private: dict[str, str], shown: list[str], hidden: list[str], roots: list[str]
) -> list[_Mount]:
    mounts: list[_Mount] = [(wire.PRIVATE, path, source) for path, source in private.items()]
    sources: dict[str, str] = {}
    for path in (*toolchains.SYSTEM, *toolchains.HARDWARE):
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
