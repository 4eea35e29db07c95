"""A wrapped program's use of a sandbox."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from moorage.core.errors import NotFoundError, SandboxError
from moorage.core.sandbox import SandboxSpec
from moorage.core.text import inert_line
from moorage.core.wrapping import Launch, Process
from moorage.sandbox.cooperative import readable
from moorage.sandbox.limits import ending_notes, token_of
from moorage.sandbox.native import linux
from moorage.sandbox.native.overlay_supervisor import wire
from moorage.sandbox.overlay.command import OverlaySandbox
from moorage.sandbox.overlay.instance import Instance
from moorage.sandbox.overlay.live.view import OverlayView
from moorage.sandbox.overlay.plan import LASTING_HOME, scope_mounts
from moorage.sandbox.pool import OnRelease
from moorage.sandbox.shell_state import quoted

# The lasting home gets links to the settings that every command has, and to the workspace's cache.
_MOVE_HOME = b"""for path in ~/* ~/.[!.]*; do
  if [[ $path == ~/.cache ]]; then ln -sT "$path" %(home)s/.cache; else cp -Rsn "$path" %(home)s; fi
done 2>/dev/null
export HOME=%(home)s""" % {b"home": LASTING_HOME.encode()}
_KILLED = 128 + 9


class ProgramSandbox(OverlaySandbox):
    """Once it is launched, it is its own `Process`."""

    def __init__(self, warm: Instance, spec: SandboxSpec, on_release: OnRelease) -> None:
        super().__init__(warm, spec, on_release)
        self.view = OverlayView.new(warm.claim.path, spec, warm.slot, warm.link.open)
        self.pipes: dict[int, int] = {}
        self.terminal: int | None = None
        self._leader, self._leaders_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        for end in (self._leader, self._leaders_end):
            end.setblocking(True)

    async def launch(self, launch: Launch, label: bytes) -> Process:
        _write_files(Path(self._warm.claim.path, "files"), launch.files)
        limits = self._spec.limits
        guards = (limits.memory_bytes, limits.processes), scope_mounts(self._spec)
        with self._leaders_end, open(linux.memory_file(b"script"), "wb", buffering=0) as script:
            script.write(self._script(launch))
            request = (
                wire.LAUNCH,
                *guards,
                (launch.wiring.on_terminal, launch.wiring.joins_outputs),
                token_of(launch.variables),
            )
            self._link.send(request, [script.fileno(), self._leaders_end.fileno()])
        self.view.attach((await self._link.receive())[1], self._link.refresh)
        try:
            numbers, ends = await self._hear()
            self.pipes = dict(zip(numbers, ends, strict=False))
            if launch.wiring.on_terminal:
                self.terminal = ends[-1]
                launch.wiring.set_up_terminal(self.terminal)
            self.view.set_label(label)
            self.view.settle()
            await self.view.look()
            wire.send(self._leader, ())
            if not (await self._hear())[0][0]:
                raise NotFoundError(f"There is no program {inert_line(launch.arguments[0])}.")
        except BaseException:
            self.view.close(is_saved=True)
            for fd in self.pipes.values():
                os.close(fd)
            raise
        return self

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(OSError):  # It has ended.
            wire.send(self._leader, (int(number),))

    def kill(self) -> None:
        if not self._warm.closed:
            self._ask_to_stop()

    async def suspended(self) -> None:
        try:
            await self._hear()
        except SandboxError:
            await asyncio.Future()  # It has ended, and so will not stop again.

    async def wait(self) -> tuple[int, tuple[str, ...]]:
        try:
            _, code, excess, _, _ = await self._warm.next_offer()
        except SandboxError as error:
            self.view.detach(has_supervisor=False)
            return _KILLED, (error.cause,)
        self.view.detach(has_supervisor=True)
        return code, tuple(ending_notes(code, excess, [], self._spec.limits))

    async def release(self) -> None:
        """The upper layers go with the supervisor's directory, unless they hold unsaved work."""
        if not self._released:
            self._released = True
            self._leader.close()
            if self.terminal is not None:
                os.close(self.terminal)
            await self._on_release()

    async def _hear(self) -> tuple[tuple[Any, ...], list[int]]:
        await readable(self._leader.fileno())
        try:
            return wire.receive(self._leader)
        except EOFError:
            raise SandboxError("The sandbox could not start the program.") from None

    def _script(self, launch: Launch) -> bytes:
        root, program = self._spec.roots[0], quoted(launch.arguments[0])
        lines = [
            b"exec 3<&-; cd -- %s || exit" % quoted(root.shown_at or os.path.realpath(root.path)),
            b"ulimit -c 0 -f %d 2>/dev/null" % -(-self._spec.limits.changed_bytes // 1024),
        ]
        if self._spec.wrapped and self._spec.wrapped.home:
            lines.append(_MOVE_HOME)
        for name, value in launch.variables.items():
            is_set = value is not None
            lines.append(
                b"export " + quoted(f"{name}={value}") if is_set else b"unset " + quoted(name)
            )
        lines += [
            b"[[ -e %s ]] || type -P -- %s >/dev/null || { echo >&4; exit; }"
            % (program if "/" in launch.arguments[0] else b"''", program),
            b"exec -- %s 4>&-" % b" ".join(map(quoted, launch.arguments)),
        ]
        return b"\n".join(lines)


def _write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Whatever the umask, since the program may run as another user."""
    for name, content in files.items():
        for parent in reversed(Path(name).parents):
            (directory / parent).mkdir(exist_ok=True)
            (directory / parent).chmod(0o755)
        (directory / name).write_bytes(content)
        (directory / name).chmod(0o755 if content.startswith(b"#!") else 0o644)
