"""What will differ for one folder's commands inside the sandbox, for `doctor`."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from msgspec import Struct
from msgspec.structs import replace

from moorage.core.sandbox import ExecRequest, SandboxProvider, SandboxSpec
from moorage.core.scope import WHOLE, Scope
from moorage.core.text import inert_line, listed
from moorage.sandbox.hints import for_paths, removed_credentials
from moorage.sandbox.surroundings import Surroundings
from moorage.sandbox.toolchains import trusted_program

_MOST_DIRECTORIES = 5000
_MOST_LINKS = 10
_NOT_SEARCHED = (".git", "__pycache__", "site-packages", ".pnpm")
# The files by which a project shows that it uses a tool, and how that tool tells its version.
_TOOLS = {
    "python3 --version": ("pyproject.toml", "setup.py", "requirements.txt"),
    "uv --version": ("uv.lock",),
    "node --version": ("package.json",),
    "pnpm --version": ("pnpm-lock.yaml",),
    "yarn --version": ("yarn.lock",),
    "cargo --version": ("Cargo.toml",),
    "go version": ("go.mod",),
    "mvn --version": ("pom.xml",),
    "java --version": ("build.gradle", "build.gradle.kts"),
    "cmake --version": ("CMakeLists.txt",),
    "make --version": ("Makefile",),
}


class Finding(Struct, frozen=True):
    """`topic` is `toolchains`, `git`, `links`, `mirrors`, or `folder` if it cannot be opened."""

    topic: str
    differs: bool
    text: str


async def differences(provider: SandboxProvider, spec: SandboxSpec) -> list[Finding]:
    """The commands that it runs change nothing, since their views are dropped."""
    around = Surroundings(spec, "/home/sandbox", os.geteuid())
    if "real-paths" not in provider.capabilities:  # Such a provider copies all that is in scope.
        spec = replace(spec, scope=Scope(only=tuple(chain(*_TOOLS.values()))))
    try:
        found = [*await _toolchains(provider, spec), *await _repository(provider, spec, around)]
    finally:
        await provider.destroy()
    return [*found, *_links(around), *_mirrors(around)]


async def _toolchains(provider: SandboxProvider, spec: SandboxSpec) -> list[Finding]:
    found = []
    for command, signs in _TOOLS.items():
        if not any(os.path.exists(f"{spec.roots[0].path}/{sign}") for sign in signs):
            continue
        name, (code, said) = command.split()[0], await _run(provider, spec, command)
        if (place := shutil.which(name)) is None:
            text = f"{name} is not on your PATH, so commands do not have it either."
        elif code:
            remedy = f"If {inert_line(place)} needs other files, show them with --show."
            text = f"`{command}` fails inside: {said} {remedy}"
        else:
            text = f"{name} runs inside: {said}"
        found.append(Finding("toolchains", bool(code), text))
    return found


async def _repository(
    provider: SandboxProvider, spec: SandboxSpec, around: Surroundings
) -> list[Finding]:
    folder, found = around.roots[0], []
    if not _is_repository(around):
        return []
    if spec.scope == WHOLE:
        code, said = await _run(provider, spec, "git status --short . >/dev/null")
    else:
        has_directory = spec.roots[1:] or os.path.isdir(f"{folder}/.git/objects")
        code, said = int(not has_directory), "its directory is not shown."
    if code:
        remedy = "`moorage exec 'git status'` says how to allow what it needs."
        found.append(Finding("git", True, f"git fails inside: {said} {remedy}"))
    else:
        where = f", with its directory at {inert_line(around.roots[1])}" if spec.roots[1:] else ""
        found.append(Finding("git", False, f"git works inside{where}."))
    if not (code or os.path.lexists(f"{folder}/.git")):
        text = "The rest of the repository is hidden, so git reports it as deleted. Open its top."
        found.append(Finding("git", True, text))
    if around.setup.git_signs:
        found.append(Finding("git", True, "Commits are unsigned, since your key stays outside."))
    return found


def _is_repository(around: Surroundings) -> bool:
    if git := trusted_program("git", os.environ, around.roots):
        with suppress(OSError, subprocess.TimeoutExpired):
            query = [git, "rev-parse", "--git-dir"]
            done = subprocess.run(query, cwd=around.roots[0], capture_output=True, timeout=5)
            return done.returncode == 0
    return False


def _links(around: Surroundings) -> Iterator[Finding]:
    hints: list[str] = []
    for directory, folders, files in islice(os.walk(around.roots[0]), _MOST_DIRECTORIES):
        folders[:] = [name for name in folders if name not in _NOT_SEARCHED]
        for name in (*folders, *files):
            if name != ".git" and os.path.islink(f"{directory}/{name}"):
                hints += for_paths(around, [name], directory)
    yield from (Finding("links", True, hint) for hint in hints[:_MOST_LINKS])
    if hints[_MOST_LINKS:]:
        yield Finding("links", True, f"{len(hints) - _MOST_LINKS:,} more links lead outside.")


def _mirrors(around: Surroundings) -> Iterator[Finding]:
    setup = around.setup
    if setup.hosts:
        text = f"Your package settings name {listed(sorted(setup.hosts))}, which can be approved."
        yield Finding("mirrors", False, text)
    if any(
        setup.host.get(name) for name in ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")
    ):
        yield Finding("mirrors", False, "Connections go through your proxy.")
    if setup.stripped:
        yield Finding("mirrors", True, removed_credentials(setup.stripped))
    for source, reason in setup.skipped.items():
        yield Finding(
            "mirrors", True, f"Commands do not get {inert_line(source)}, because {reason}."
        )


async def _run(provider: SandboxProvider, spec: SandboxSpec, script: str) -> tuple[int, str]:
    """Its exit code, and the first line that it printed."""
    output = bytearray()
    sandbox = await provider.acquire(spec)
    try:
        await sandbox.hydrate()
        request = ExecRequest(script.encode(), 30)
        ended = await sandbox.exec(request, lambda _, data: output.extend(data[:1000]))
    finally:
        await sandbox.release()
    line = output.decode(errors="replace").strip().partition("\n")[0][:200]
    return ended.code, inert_line(re.sub(r"\x1b\[[\d;]*m", "", line))
