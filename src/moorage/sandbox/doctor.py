"""Finding out what a provider enforces on this machine by trying it, on things of our own."""

import os
import shlex
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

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
_ASSISTED = "assisted-calls"
_USE_OVERLAY = "The overlay sandbox does not have this limit."
_REPORT = "That should not happen, so do not rely on this sandbox here. Please report it."

_Outcomes = AsyncIterator[tuple[str, str, str, bool]]
"""A capability, a claim, its opposite, and whether the claim holds."""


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
            async for capability, claim, failure, holds in _Bench(provider, top, scratch).trials():
                is_promised = capability in capabilities
                fix = "" if holds else _REPORT if is_promised else _USE_OVERLAY
                fix = LISTENER_REMEDY if fix and capability == _ASSISTED else fix
                trials.append(Trial(claim, failure, holds, is_promised, fix))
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
        kind, outside = "filesystem-isolation", shlex.quote(str(self._outside))
        seen = await self._output("cat inside; echo x > inside")
        is_private = (seen, (self._folder / "inside").read_text()) == ("canary", "canary")
        claim = "A command works on a private view of the folder"
        yield kind, claim, "A command has no private view of the folder", is_private
        seen = await self._output(f"cat {outside}")
        yield kind, "It cannot read your other files", "It can read your other files", not seen
        before = self._outside.stat().st_ctime_ns
        await self._run(f"ln -s {outside} link; echo x >> link; chmod 777 link; touch link")
        is_same = self._outside.stat().st_ctime_ns == before
        yield kind, "It cannot change them", "It can change your other files", is_same
        seen = await self._output("env; cat /proc/$PPID/environ")
        yield (
            kind,
            "It does not get your variables",
            "It gets your variables",
            _VARIABLE not in seen,
        )
        seen = await self._output("cat inside", scope=Scope(hidden=("inside",)))
        yield (
            "path-scope",
            "It cannot read a path that is hidden",
            "It can read a hidden path",
            not seen,
        )
        seen = await self._output("pwd -P")
        claim, failure = "It sees the folder at its real path", "It sees the folder at another path"
        yield "real-paths", claim, failure, seen == f"{self._folder}\n"

    async def _network(self) -> _Outcomes:
        with socket.create_server(("127.0.0.1", 0)) as server:
            await self._run(f": 3<> /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
            claim, failure = "It cannot reach your servers", "It can reach your servers"
            yield "network-isolation", claim, failure, not was_reached(server)
        sandbox = await self._provider.acquire(self._spec)
        await sandbox.release()
        claim = "It can `git mv` a folder, and connect out without a proxy variable"
        failure = "It cannot `git mv` a folder, or connect out without a proxy variable"
        if getattr(sandbox, "has_own_ports", False):
            yield _ASSISTED, claim, failure, getattr(sandbox, "diverts_connections", False)

    async def _processes(self) -> _Outcomes:
        with subprocess.Popen(["cat", "-", "canary"], stdin=subprocess.PIPE) as ours:
            try:
                seen = await self._output(f"tr '\\0' ' ' < /proc/{ours.pid}/cmdline")
                await self._run(f"kill -KILL {ours.pid}")
                is_alive = ours.poll() is None
            finally:
                ours.kill()
        claim, failure = "It cannot signal your processes", "It can signal your processes"
        yield "filesystem-isolation", claim, failure, is_alive
        claim, failure = "It cannot see them", "It can see your processes"
        yield "process-isolation", claim, failure, "canary" not in seen
        ended, _ = await self._run("sleep 600 & sleep 0.05")
        claim, failure = "What it leaves running is ended", "What it leaves running is not ended"
        yield "resource-limits", claim, failure, "sleep" in "".join(ended.notes)

    async def _limits(self) -> _Outcomes:
        kind = "resource-limits"
        ended, _ = await self._run("sleep 600", timeout=0.1)
        yield kind, "Its time is limited", "Its time is not limited", ended.status == "timed_out"
        script = "printf -v x %30000000s; sleep 10; :"
        ended, _ = await self._run(script, limits=Limits(memory_bytes=20_000_000))
        yield kind, "Its memory is limited", "Its memory is not limited", ended.status == "killed"
        script = "for n in {1..10}; do sleep 10 & done; wait"
        ended, _ = await self._run(script, limits=Limits(processes=5))
        claim, failure = "Its processes are limited", "Its processes are not limited"
        yield kind, claim, failure, ended.status == "killed"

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
