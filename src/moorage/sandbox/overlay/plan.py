"""Deciding what of the host a sandbox shows, and as whom its commands run."""

import os
from collections.abc import Iterator
from contextlib import suppress

from moorage.core.effects import FOLDER, Root
from moorage.core.errors import SandboxError
from moorage.core.sandbox import WRAPPED_FILES, SandboxSpec, Wrapped
from moorage.core.scope import WHOLE
from moorage.sandbox import toolchains
from moorage.sandbox.native.overlay_supervisor import wire
from moorage.sandbox.paths import is_within, resolved, within_any
from moorage.sandbox.setup.home import cache_name
from moorage.sandbox.surroundings import Surroundings

HOME = "/home/sandbox"
LASTING_HOME = "/home/wrapped"
_PRIVATE = {HOME: "home", "/tmp": "tmp", "/var/tmp": "var-tmp"}
_CACHE = f"{HOME}/.cache"
_PROGRAMS = "/run/bin"
_LARGEST_TABLE = 32 * 1024

_Mount = tuple[int, str, str]


def prepare(spec: SandboxSpec, directory: str) -> Surroundings:
    """Make in `directory` what the supervisors of one sandbox share."""
    user = _user(os.path.realpath(spec.roots[0].path))
    around = Surroundings(spec, HOME, user[0])
    private = _private(spec, directory, user[0])
    home, cache = private[HOME], private.get(_CACHE, f"{private[HOME]}/.cache")
    for path in (home, cache):
        os.makedirs(path, 0o700, exist_ok=True)
    around.make_home(home, cache)
    for index, content in enumerate(_stand_ins(around).values()):
        with open(f"{directory}/file-{index}", "xb") as file:
            file.write(content)
    if user[0] != os.geteuid():
        made = [
            os.path.join(top, name) for top, *kinds in os.walk(home) for n in kinds for name in n
        ]
        made += [f"{cache}/{cache_name(name)}" for name in around.setup.caches]
        for path in (home, cache, *made):
            os.lchown(path, *user)
    return around


def make_plan(spec: SandboxSpec, around: Surroundings, directory: str, first: str) -> wire.Plan:
    """`first` is the directory that was prepared."""
    roots, hidden, shell = around.roots, around.hidden, around.shell
    places, user = [*map(_place, spec.roots)], _user(roots[0])
    variables = around.variables | {"PWD": places[0]}
    variables["PATH"] += f":{_PROGRAMS}"
    private = _private(spec, first, user[0])
    mounts = [(wire.PRIVATE, path, source) for path, source in private.items()]
    mounts += _shown(around)
    mounts += _stores(around, private.get(_CACHE, f"{first}/cache"))
    mounts += [(wire.SHOW, path, f"{first}/file-{n}") for n, path in enumerate(_stand_ins(around))]
    if around.cargo_home and not around.is_visible(around.cargo_home):
        mounts += (m for m in _cargo_links(around.cargo_home) if not around.is_visible(m[1]))
        variables["CARGO_HOME"] = spec.variables.get("CARGO_HOME", around.cargo_home)
    mounts = sorted({m for m in mounts if not within_any(m[1], places)}, key=lambda m: (m[1], m[0]))
    files = {
        f"{_PROGRAMS}/{name}": b"#!%s\n%s" % (os.fsencode(shell), script)
        for name, script in spec.programs.items()
    }
    files |= _name_service() if spec.address_for else {}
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
    os.mkdir(files := plan.directory + b"/files")
    os.chmod(files, 0o755)
    plan.mounts.append((wire.SHOW, WRAPPED_FILES.encode(), files))
    for name in {each.split("/")[1] for each in wrapped.files if each.startswith("etc/")}:
        if os.path.lexists(f"/etc/{name}"):
            raise SandboxError(
                f"The program's profile needs /etc/{name}, but this machine has its own.",
                "Make a profile of your own that includes its settings, or use --profile none.",
            )
        link = os.fsencode(f"/etc/{name}")
        plan.mounts.append((wire.LINK, link, WRAPPED_FILES.encode() + link))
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


def _private(spec: SandboxSpec, first: str, uid: int) -> dict[str, str]:
    private = {path: f"{first}/{name}" for path, name in _PRIVATE.items()}
    if spec.scope == WHOLE:  # A cache may hold copies of what a scope is meant to hide.
        private[_CACHE] = f"{os.path.realpath(spec.scratch)}/cache-{uid}"
    return private


def _shown(around: Surroundings) -> list[_Mount]:
    mounts: list[_Mount] = []
    sources: dict[str, str] = {}
    for path in (*toolchains.SYSTEM, *toolchains.HARDWARE):
        if os.path.islink(path) and within_any(os.path.realpath(path), ["/usr"]):
            mounts.append((wire.LINK, path, os.path.realpath(path)))
        elif os.path.isdir(path):
            sources[path] = os.path.realpath(path)
    sources |= {path: os.path.realpath(path) for path in around.shown if os.path.exists(path)}
    mounts += [(wire.SHOW, path, source) for path, source in sources.items()]
    # A home or a state directory may lie inside something that is shown, under any of its names.
    hidden = (*around.hidden, *around.covered)
    for secret in (*hidden, *toolchains.homes(os.environ)):
        for path, source in (*sources.items(), ("/etc", "/etc")):
            if is_within(secret, source) and (secret != source or secret in hidden):
                mounts.append((wire.COVER, path + secret[len(source) :], ""))
    return mounts


def _stores(around: Surroundings, cache: str) -> Iterator[_Mount]:
    for path in around.stores:
        if os.path.isdir(path):
            yield wire.STORE, path, os.path.realpath(path)
        elif not within_any(path, (*around.shown, *toolchains.SYSTEM)):
            yield wire.PRIVATE, path, f"{cache}-store"


def _cargo_links(home: str) -> Iterator[_Mount]:
    """Cargo rebuilds every dependency whose path has changed, so its home keeps the user's path."""
    for name in ("config.toml", "registry", "git"):
        yield wire.LINK, f"{home}/{name}", f"{HOME}/.cargo/{name}"
    for name in (".package-cache", ".package-cache-mutate", ".global-cache"):
        yield wire.LINK, f"{home}/{name}", f"{_CACHE}/cargo{name}"


def _stand_ins(around: Surroundings) -> dict[str, bytes]:
    """Files of our own making, by the host's path at which each is shown."""
    links = {
        path: b"gitdir: %s\n" % os.fsencode(target)
        for path, target in around.git_links.items()
        if not around.is_visible(path)
    }
    replaced = around.setup.replaced.items()
    return links | {path: content for path, content in replaced if around.is_visible(path)}


def _name_service() -> dict[str, bytes]:
    """Every name but the machine's own goes to our resolver, so that the policy sees the name."""

    def lines(path: str) -> list[bytes]:
        with suppress(OSError), open(path, "rb") as file:
            return [line + b"\n" for line in file.read(_LARGEST_TABLE).splitlines()]
        return []

    own = [line for line in lines("/etc/hosts") if line.lstrip().startswith((b"127.", b"::1"))]
    others = [line for line in lines("/etc/nsswitch.conf") if not line.startswith(b"hosts:")]
    return {
        "/etc/resolv.conf": f"nameserver {wire.RESOLVER}\n".encode(),
        "/etc/hosts": b"".join(own),
        "/etc/nsswitch.conf": b"".join([*others, b"hosts: files dns\n"]),
    }


def _user(folder: str) -> tuple[int, int]:
    """Without capabilities root cannot write another user's files, so it acts as their owner."""
    status = os.stat(folder)
    if os.geteuid() == 0 and status.st_uid != 0:
        return status.st_uid, status.st_gid
    return os.geteuid(), os.getegid()
