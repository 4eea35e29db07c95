"""One command's use of a copy."""

import asyncio
import contextlib
import os
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, cast

from moorage.core.blobs import BlobWriter
from moorage.core.effects import FOLDER, Root, SyncReport
from moorage.core.errors import SandboxError
from moorage.core.file_clock import dividing_time
from moorage.core.sandbox import ExecRequest, Exit, OutputSink, SandboxSpec
from moorage.core.scope import Scope
from moorage.core.threads import run_to_end
from moorage.sandbox.cooperative import run_paced
from moorage.sandbox.explaining import Explainer
from moorage.sandbox.job_files import JobFiles, Source
from moorage.sandbox.layered import cursor_in
from moorage.sandbox.limits import (
    check_runnable,
    ending_notes,
    start_times,
    token_of,
    within_limits,
)
from moorage.sandbox.mirror.cloning import clone
from moorage.sandbox.mirror.collect import Collection
from moorage.sandbox.mirror.copy import Copy, open_own, open_plainly, signature
from moorage.sandbox.mirror.home import SandboxHome
from moorage.sandbox.mirror.hydrate import Hydration
from moorage.sandbox.mirror.supervisor_client import Supervisor
from moorage.sandbox.native.mirror_supervisor.config import TERMINATE, Config
from moorage.sandbox.paths import is_within, resolved
from moorage.sandbox.pool import OnRelease
from moorage.sandbox.shell_state import LARGEST_REPORT, ShellCarrier, quoted
from moorage.sandbox.tree import FILE_FLAGS, Cursor

_LONGEST_ARGUMENT = 100_000
_EVALUATE = b'eval -- "$BASH_EXECUTION_STRING"'


class MirrorSandbox:
    diverts_connections = sys.platform == "linux"
    has_own_ports = False

    def __init__(
        self,
        spec: SandboxSpec,
        copy: Copy,
        home: SandboxHome,
        gateway_port: int,
        on_release: OnRelease,
    ) -> None:
        self.gateway_port = gateway_port
        self._spec = spec
        self._copy = copy
        self._home = home
        self._on_release = on_release
        self._supervisor: Supervisor | None = None
        self._is_ending = self._is_over = self._is_released = False
        self._walking = asyncio.Lock()
        self._since_ns: Mapping[str, int] = {}
        self._explainer = Explainer(home.around, spec)
        self._job_files: JobFiles | None = None
        copy.make_roots()
        self._beside = home.surround(copy)
        home.unlock()

    async def hydrate(self) -> None:
        async with self._walking:
            if self._is_over:
                return
            try:
                await run_paced(self._hydrating())
            except (OSError, RecursionError) as error:
                if (
                    self._supervisor is None
                ):  # Otherwise a job got in the way, and next time may not.
                    raise SandboxError(
                        f"The folder could not be copied: {error}.",
                        "Check that the disk that holds MOORAGE_HOME has room for it.",
                    ) from error

    async def exec(self, request: ExecRequest, on_output: OutputSink) -> Exit:
        check_runnable(request, is_used=self._supervisor is not None or self._is_over)
        self._since_ns = start_times(request, self._spec)
        on_output = self._explainer.watching(on_output)
        folder, variables = (
            self._copy.places[self._spec.roots[0]],
            self._home.variables(self._copy),
        )
        report, prelude, config = (f"{self._copy.tree}.{x}" for x in ("report", "sh", "config"))
        carrier = ShellCarrier(folder, variables, report)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(report)
        with open(report, "x+b", 0) as reported:
            with open(prelude, "wb") as file:
                file.write(carrier.prelude(request, self._spec.limits))
                file.write(b"unset BASH_ENV OLDPWD; export OLDPWD\n")
                file.write(b"BASH_EXECUTION_STRING=%s; : bash" % quoted(request.script))
            variables |= {"BASH_ENV": prelude}
            self._supervisor = Supervisor(self._config(request, variables, prelude, report), config)
            if self._is_ending:
                self.terminate()
            try:
                status, code, excess, strays = await self._supervisor.finish(on_output)
            finally:
                self._is_over = True
                for path in (prelude, report):  # They hold the session's variables.
                    os.unlink(path)
            shell, notes = carrier.read(request, reported.read(LARGEST_REPORT))
        notes += ending_notes(code, excess, strays, self._spec.limits)
        notes += self._explainer.hints(request, code, "mirror")
        if code and os.fsencode(self._spec.roots[0].path) in request.script:
            notes.append("This sandbox shows the folder at another path, so use relative paths.")
        return Exit(cast(Literal["exited", "timed_out", "killed"], status), code, (*notes,), shell)

    async def connect(self, port: int) -> socket.socket:
        raise ConnectionRefusedError  # Its servers are reached at the host's own ports.

    def terminate(self) -> None:
        self._is_ending = True
        if self._supervisor:
            self._supervisor.tell(TERMINATE)

    def stop(self) -> None:
        if self._supervisor:
            self._supervisor.stop()

    async def collect(self, blobs: BlobWriter) -> SyncReport:
        report = SyncReport()
        work = within_limits(self._collecting(report, blobs), self._spec.limits)
        try:
            async with self._walking:
                await run_to_end(lambda: deque(work, maxlen=0))
        except OSError as error:
            raise SandboxError(
                f"The command's changes could not be read: {error}.", "Nothing was changed."
            ) from error
        report.notes.extend(self._explainer.about_changes(report.steps))
        return self._job_files.left_out_of(report) if self._job_files else report

    async def release(self) -> None:
        """What the command changed stays in the copy until the next one is hydrated."""
        if not self._is_released:
            self._is_over = self._is_released = True
            async with self._walking:
                await self._on_release()

    def _config(
        self, request: ExecRequest, variables: dict[str, str], prelude: str, report: str
    ) -> Config:
        home, limits, encode = self._home, self._spec.limits, os.fsencode
        script = request.script if len(request.script) < _LONGEST_ARGUMENT else _EVALUATE
        copies = [*self._copy.places.values()]
        is_frozen = not self._spec.scope.can_write(FOLDER, b".") and self._spec.scope.only is None
        return Config(
            arguments=[encode(home.shell), b"-c", b"--", script, b"bash"],
            environment={encode(name): encode(value) for name, value in variables.items()},
            readable=[*map(encode, (*home.readable, *copies, *self._beside, prelude))],
            writable=[*map(encode, (*home.writable, *([] if is_frozen else copies), report))],
            unreadable=[*map(encode, home.unreadable)],
            sockets=encode(home.sockets),
            gateway=self.gateway_port,
            timeout=request.timeout,
            limits=(limits.memory_bytes, limits.processes),
            landlock=home.landlock,
            token=token_of(request.variables),
        )

    def _hydrating(self) -> Iterator[int]:
        is_running, is_changed = self._supervisor is not None, False
        for root, place in self._copy.places.items():
            replaced = self._home.git_link(self._copy) if root.name == FOLDER else {}
            with (
                cursor_in(root, self._spec, open_plainly) as host,
                Cursor(place, open_plainly if is_running else open_own) as copy,
            ):
                index, is_shown = self._copy.indexes[place], self._shown_in(root)
                since_ns = dividing_time(root.path, self._spec.scratch)
                hydration = Hydration(host, copy, index, is_shown, replaced, is_running, since_ns)
                yield from hydration.run()
            is_changed |= hydration.is_changed
        if self._copy_job_files() or is_changed:
            self._copy.is_changed = True
            self._copy.let_the_clock_tick()

    def _copy_job_files(self) -> bool:
        folder = self._spec.roots[0]
        place = self._copy.places[folder]

        def bring(path: bytes, theirs: int, ours: int) -> None:
            directory, slash, name = path.rpartition(b"/")
            with open(os.open(name, FILE_FLAGS, dir_fd=theirs), "rb", 0) as source:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=ours)
                clone(source.fileno(), ours, name, None)
            # The index makes it count as untouched now, and as stale for the next command.
            known = self._copy.indexes[place].setdefault(directory + slash, {})
            known[name] = (None, signature(os.lstat(name, dir_fd=ours)))

        if self._supervisor is not None:
            return False
        sources = (
            Source(number, job._copy.places[folder], job._since_ns[FOLDER])
            for number, job in self._spec.jobs.items()
            if isinstance(job, MirrorSandbox) and job._since_ns
        )
        self._job_files = files = JobFiles(sources, self._spec)
        files.put_into(place, bring)
        return bool(files)

    def _collecting(self, report: SyncReport, blobs: BlobWriter) -> Iterator[int]:
        self._copy.make_roots()
        for root, place in self._copy.places.items():
            with cursor_in(root, self._spec, open_plainly) as host, Cursor(place, open_own) as copy:
                collection = Collection(root.name, host, copy, self._copy.indexes[place], blobs)
                yield from collection.run(self._since_ns.get(root.name, 0), report)

    def _shown_in(self, root: Root) -> Callable[[bytes], bool] | None:
        folder = os.path.realpath(self._spec.roots[0].path)
        hidden = [os.path.realpath(path) for path in self._spec.hidden]
        inside = (os.path.relpath(path, folder) for path in hidden if is_within(path, folder))
        scope = resolved(self._spec.scope & Scope(hidden=(*inside,)), folder)
        if (scope.only, scope.hidden) == (None, ()):
            return None
        start = "" if root.name == FOLDER else ".git/"

        def is_shown(path: bytes) -> bool:
            name = start + os.fsdecode(path)
            is_on_the_way = any(kept.startswith(name + "/") for kept in scope.only or ())
            return is_on_the_way or scope.can_read(name)

        return is_shown
