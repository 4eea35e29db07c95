"""Watching one command for signs that the sandbox made a difference to it.

This is on the path of every command, so the hints themselves are loaded only after such a sign.
"""

import os
import zlib
from collections.abc import Iterator, Sequence

from moorage.core.effects import Step
from moorage.core.git_paths import git_path
from moorage.core.sandbox import ExecRequest, OutputSink, SandboxSpec, Stream
from moorage.core.text import inert_line
from moorage.sandbox.limits import token_of
from moorage.sandbox.surroundings import Surroundings

_TAIL = 8192
_LONGEST_SCRIPT = 16384
_UNSIGNED = (
    "Commits and tags made here are unsigned, because the user's signing key stays outside the "
    "sandbox. Outside it, `git commit --amend --no-edit -S` signs the last commit, `git rebase "
    "--force-rebase -S BASE` signs several, and `git tag -fs NAME` signs a tag."
)


class Explainer:
    def __init__(self, around: Surroundings, spec: SandboxSpec) -> None:
        self._around = around
        self._spec = spec
        self._tails = {"stdout": b"", "stderr": b""}

    def watching(self, on_output: OutputSink) -> OutputSink:
        def watch(stream: Stream, data: bytes) -> None:
            self._tails[stream] = (self._tails[stream] + data[-_TAIL:])[-_TAIL:]
            on_output(stream, data)

        return watch

    def hints(self, request: ExecRequest, code: int, traits: str) -> list[str]:
        around, script = self._around, os.fsdecode(request.script[:_LONGEST_SCRIPT])
        if not token_of(request.variables):
            return []  # It is one of Moorage's own checks.
        notes = [*self._first_notices()]
        names_link = any(name in script for name in around.outward_links)
        if not (code or self._tails["stderr"] or names_link or "$" in script):
            return notes
        from moorage.sandbox import hints

        streams = (self._tails["stdout"] if code else b"", self._tails["stderr"])
        output = os.fsdecode(b"\n".join(streams))
        directory = os.path.join(around.roots[0], request.shell.directory)
        notes += hints.for_trouble(around, traits, output, directory)
        if code or names_link:
            notes += hints.for_paths(around, hints.words_of(script), directory)
        own = {**request.variables, **request.shell.variables}
        notes.append(hints.for_variables(around, script, output, own))
        return [*dict.fromkeys(filter(None, notes))]

    def about_changes(self, steps: Sequence[Step]) -> list[str]:
        if not self._around.setup.git_signs:
            return []
        inner = [git for step in steps if step.after and (git := git_path(step.root, step.path))]
        moved = (b"refs/heads/", b"refs/tags/", b"reftable/", b"logs/HEAD")
        has_moved = any(part in git.inner for git in inner for part in moved)
        # A clone or a large fetch brings only packs.
        is_made = any(git.is_object and b"/pack" not in git.inner for git in inner)
        return [_UNSIGNED] if has_moved and is_made else []

    def _first_notices(self) -> Iterator[str]:
        """What was kept back of the user's settings. A workspace is told each list once."""
        setup = self._around.setup
        stripped = setup.stripped_for_packages
        if not (stripped or setup.skipped):
            return
        digest = zlib.crc32(ascii((stripped, setup.skipped)).encode())
        try:
            os.mkdir(f"{self._spec.scratch}/cache-notice-{digest:x}")
        except OSError:
            return
        from moorage.sandbox.hints import removed_credentials

        if stripped:
            yield removed_credentials(stripped)
        for source, reason in setup.skipped.items():
            yield f"Commands do not get {inert_line(source)}, because {reason}."
