"""Finding out what a provider enforces on this machine by trying it, on things of our own."""

import os
import shlex
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from moorage.core.effects import FOLDER, Root
from moorage.core.errors import SandboxError
from moorage.core.sandbox import ExecRequest, Exit, SandboxProvider, SandboxSpec
from moorage.core.scope import Scope
from moorage.core.settings import Limits
from moorage.sandbox.hints import LISTENER_REMEDY
from moorage.sandbox.self_check import was_reached

_VARIABLE = "MOORAGE_DOCTOR_CANARY"
_USE_OVERLAY = "The overlay sandbox does not have this limit."
_REPORT = "That should not happen, so do not rely on this sandbox here. Please report it."


class _Claim(NamedTuple):
    """Something that a capability implies, worded for when it holds and for when it does not."""

    capability: str
    success: str
    failure: str


_FILES, _LIMITS = "filesystem-isolation", "resource-limits"
_PRIVATE_VIEW = _Claim(
    _FILES,
    "A command works on a private view of the folder",
    "A command has no private view of the folder",
)
_NO_READS = _Claim(_FILES, "It cannot read your other files", "It can read your other files")
_NO_WRITES = _Claim(_FILES, "It cannot change them", "It can change your other files")
_NO_VARIABLES = _Claim(_FILES, "It does not get your variables", "It gets your variables")
_HIDES = _Claim("path-scope", "It cannot read a path that is hidden", "It can read a hidden path")
_REAL_PATH = _Claim(
    "real-paths", "It sees the folder at its real path", "It sees the folder at another path"
)
_NO_SERVERS = _Claim(
    "network-isolation", "It cannot reach your servers", "It can reach your servers"
)
_ASSISTED = _Claim(
    "assisted-calls",
    "It can `git mv` a folder, and connect out without a proxy variable",
    "It cannot `git mv` a folder, or connect out without a proxy variable",
)
_NO_SIGNALS = _Claim(_FILES, "It cannot signal your processes", "It can signal your processes")
_NO_PROCESSES = _Claim("process-isolation", "It cannot see them", "It can see your processes")
_ENDS_ALL = _Claim(
    _LIMITS, "What it leaves running is ended", "What it leaves running is not ended"
)
_TIME = _Claim(_LIMITS, "Its time is limited", "Its time is not limited")
_MEMORY = _Claim(_LIMITS, "Its memory is limited", "Its memory is not limited")
_PROCESSES = _Claim(_LIMITS, "Its processes are limited", "Its processes are not limited")

_Outcomes = AsyncIterator[tuple[_Claim, bool]]


class Trial(Struct, frozen=True):
    """One that `is_promised` belongs to a capability that the provider declares.

    `failure` is shown in place of the claim where that does not hold.
    """

    claim: str
    failure: str
    holds: bool
    is_promised: bool
    fix: str


class Examination(Struct, frozen=True):
    """`problem` and `fix` are set if the provider could not run a command."""

    name: str
    capabilities: list[str]
    works: bool
    trials: list[Trial] = []
    problem: str = ""
    fix: str = ""


async def examine(provider: SandboxProvider, home: Path) -> Examination:
    """`home` is Moorage's own, since its filesystem matters."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    capabilities, trials = sorted(provider.capabilities), []
    with tempfile.TemporaryDirectory() as top, tempfile.TemporaryDirectory(dir=home) as scratch:
        os.environ[_VARIABLE] = "canary"
        try:
            async for claim, holds in _Bench(provider, top, scratch).trials():
                is_promised = claim.capability in capabilities
                fix = "" if holds else _REPORT if is_promised else _USE_OVERLAY
                fix = LISTENER_REMEDY if fix and claim is _ASSISTED else fix
                trials.append(Trial(claim.success, claim.failure, holds, is_promised, fix))
        except SandboxError as error:
            return Examination(provider.name, capabilities, False, [], error.cause, error.remedy)
        finally:
            del os.environ[_VARIABLE]
            await provider.destroy()
    works = all(trial.holds for trial in trials if trial.is_promised)
    return Examination(provider.name, capabilities, works, trials)


class _Bench:
    def __init__(self, provider: SandboxProvider, top: str, scratch: str) -> None:
        self._provider = provider
        self._folder, self._outside = (Path(top, name).resolve() for name in ("folder", "outside"))
        self._folder.mkdir()
        self._outside.write_text("canary")
        (self._folder / "inside").write_text("canary")
        self._spec = SandboxSpec((Root(FOLDER, str(self._folder)),), scratch)

    async def trials(self) -> _Outcomes:
        for group in (self._files, self._network, self._processes, self._limits):
            async for trial in group():
                yield trial

    async def _files(self) -> _Outcomes:
        outside = shlex.quote(str(self._outside))
        seen = await self._output("cat inside; echo x > inside")
        yield _PRIVATE_VIEW, seen == (self._folder / "inside").read_text() == "canary"
        yield _NO_READS, not await self._output(f"cat {outside}")
        before = self._outside.stat().st_ctime_ns
        await self._run(f"ln -s {outside} link; echo x >> link; chmod 777 link; touch link")
        yield _NO_WRITES, self._outside.stat().st_ctime_ns == before
        yield _NO_VARIABLES, _VARIABLE not in await self._output("env; cat /proc/$PPID/environ")
        yield _HIDES, not await self._output("cat inside", scope=Scope(hidden=("inside",)))
        yield _REAL_PATH, await self._output("pwd -P") == f"{self._folder}\n"

    async def _network(self) -> _Outcomes:
        with socket.create_server(("127.0.0.1", 0)) as server:
            await self._run(f": 3<> /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
            yield _NO_SERVERS, not was_reached(server)
        sandbox = await self._provider.acquire(self._spec)
        await sandbox.release()
        if getattr(sandbox, "has_own_ports", False):
            yield _ASSISTED, getattr(sandbox, "diverts_connections", False)

    async def _processes(self) -> _Outcomes:
        with subprocess.Popen(["cat", "-", "canary"], stdin=subprocess.PIPE) as ours:
            try:
                seen = await self._output(f"tr '\\0' ' ' < /proc/{ours.pid}/cmdline")
                await self._run(f"kill -KILL {ours.pid}")
                is_alive = ours.poll() is None
            finally:
                ours.kill()
        yield _NO_SIGNALS, is_alive
        yield _NO_PROCESSES, "canary" not in seen
        ended, _ = await self._run("sleep 600 & sleep 0.05")
        yield _ENDS_ALL, "sleep" in "".join(ended.notes)

    async def _limits(self) -> _Outcomes:
        ended, _ = await self._run("sleep 600", timeout=0.1)
        yield _TIME, ended.status == "timed_out"
        script = "printf -v x %30000000s; sleep 10; :"
        ended, _ = await self._run(script, limits=Limits(memory_bytes=20_000_000))
        yield _MEMORY, ended.status == "killed"
        script = "for n in {1..10}; do sleep 10 & done; wait"
        ended, _ = await self._run(script, limits=Limits(processes=5))
        yield _PROCESSES, ended.status == "killed"

    async def _output(self, script: str, **asked: Scope) -> str:
        return (await self._run(script, 60, **asked))[1]

    async def _run(
        self, script: str, timeout: float = 60, **asked: Scope | Limits
    ) -> tuple[Exit, str]:
        output = {"stdout": bytearray(), "stderr": bytearray()}
        sandbox = await self._provider.acquire(replace(self._spec, **asked))
        try:
            await sandbox.hydrate()
            request = ExecRequest(os.fsencode(script), timeout)
            ended = await sandbox.exec(request, lambda stream, data: output[stream].extend(data))
        finally:
            await sandbox.release()
        return ended, os.fsdecode(bytes(output["stdout"]))
