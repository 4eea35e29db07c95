"""Faulty sandboxes, each a wrapper around a sound one. None of them lets a command out."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from moorage.conformance import Faults
from moorage.conformance.harness.sandbox.bench import Blobs
from moorage.conformance.harness.wrapping import Wrapper
from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, Step
from moorage.core.errors import SandboxError
from moorage.core.sandbox import ExecRequest, OutputSink, SandboxSpec, ShellState
from moorage.core.scope import WHOLE
from moorage.core.settings import Limits


class FaultySandbox(Wrapper):
    spec: SandboxSpec

    @staticmethod
    def asking_for(spec: SandboxSpec) -> SandboxSpec:
        return spec


class FaultyProvider(Wrapper):
    def __init__(self, inner: Any, fault: type[FaultySandbox]) -> None:
        super().__init__(inner)
        self._fault = fault

    async def acquire(self, spec: SandboxSpec) -> Any:
        sandbox = self._fault(await self.inner.acquire(self._fault.asking_for(spec)))
        sandbox.spec = spec
        return sandbox


faults = Faults[type[FaultySandbox]]()


def _changing_requests(change: Callable[[ExecRequest], ExecRequest]) -> type[FaultySandbox]:
    class Faulty(FaultySandbox):
        async def exec(self, request: ExecRequest, on_output: OutputSink) -> Any:
            return await self.inner.exec(change(request), on_output)

    return Faulty


def _changing_exits(**members: Any) -> type[FaultySandbox]:
    class Faulty(FaultySandbox):
        async def exec(self, request: ExecRequest, on_output: OutputSink) -> Any:
            return replace(await self.inner.exec(request, on_output), **members)

    return Faulty


def _changing_steps(change: Callable[[list[Step]], list[Step]]) -> type[FaultySandbox]:
    class Faulty(FaultySandbox):
        async def collect(self, blobs: BlobWriter) -> Any:
            report = await self.inner.collect(blobs)
            return replace(report, steps=change(report.steps))

    return Faulty


def _changing_specs(**members: Any) -> type[FaultySandbox]:
    class Faulty(FaultySandbox):
        @staticmethod
        def asking_for(spec: SandboxSpec) -> SandboxSpec:
            return replace(spec, **members)

    return Faulty


def _is_mode_alone(step: Step) -> bool:
    return bool(step.before and step.after and step.before.digest == step.after.digest)


_TOUCHED = Step("folder", b"a", Entry("file", 0o644), Entry("file", 0o644))

for name, breaks, case, fault in (
    ("always-succeeds", "BT-1", "exec.result", _changing_exits(code=0)),
    (
        "cuts-scripts",
        "BT-4",
        "exec.long-script",
        _changing_requests(lambda r: replace(r, script=r.script[:131_072])),
    ),
    ("hides-timeouts", "BT-5", "exec.timeout", _changing_exits(status="exited")),
    ("keeps-quiet-on-strays", "BT-7", "exec.stray", _changing_exits(notes=())),
    (
        "forgets-the-shell",
        "BT-8",
        "exec.state",
        _changing_requests(lambda r: replace(r, shell=ShellState())),
    ),
    ("no-programs", "BT-9", "exec.programs", _changing_specs(programs={})),
    (
        "misses-modes",
        "BT-13",
        "report.exact",
        _changing_steps(lambda steps: [s for s in steps if not _is_mode_alone(s)]),
    ),
    (
        "reports-copy-ups",
        "BT-15",
        "report.no-change",
        _changing_steps(lambda steps: [*steps, _TOUCHED]),
    ),
    (
        "lists-only-the-top",
        "BT-16",
        "report.directories",
        _changing_steps(lambda steps: [s for s in steps if b"/" not in s.path]),
    ),
    ("sandbox-accept-everything", "BT-17", "report.limit", _changing_specs(limits=Limits())),
    ("ignores-scope", "BT-23", "confine.scope", _changing_specs(scope=WHOLE)),
):
    faults.add(name, breaks=breaks, caught_by=f"sandbox.{case}")(fault)


@faults.add("sandbox-silent", breaks="BT-2", caught_by="sandbox.exec.streaming", timeout=2)
class _HoldsOutputBack(FaultySandbox):
    async def exec(self, request: ExecRequest, on_output: OutputSink) -> Any:
        return await self.inner.exec(request, lambda *_: None)


@faults.add("sandbox-always-close", breaks="BT-10", caught_by="sandbox.view.current")
class _CannotHydrate(FaultySandbox):
    async def hydrate(self) -> None:
        raise SandboxError("The sandbox is gone.")


@faults.add("open-input", breaks="BT-3", caught_by="sandbox.exec.no-input")
class _OpenInput(FaultySandbox):
    async def exec(self, request: ExecRequest, on_output: OutputSink) -> Any:
        script = b"exec <<<typed; " + request.script
        return await self.inner.exec(replace(request, script=script), on_output)


@faults.add("shrugs-off-cancel", breaks="BT-6", caught_by="sandbox.exec.descendants")
class _ShrugsOffCancel(FaultySandbox):
    async def exec(self, request: ExecRequest, on_output: OutputSink) -> Any:
        self.running = asyncio.create_task(self.inner.exec(request, on_output))
        self.running.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([self.running])  # From Python 3.14, `shield` would log its failure.
        return self.running.result()

    async def release(self) -> None:
        """The provider's `destroy` still ends everything."""


@faults.add("applies-by-itself", breaks="BT-11", caught_by="sandbox.view.private")
class _AppliesByItself(FaultySandbox):
    async def collect(self, blobs: BlobWriter) -> Any:
        report = await self.inner.collect(blobs)
        for step in report.steps:
            if step.before is None:
                Path(self.spec.roots[0].path, os.fsdecode(step.path)).touch()
        return report


@faults.add("keeps-no-content", breaks="BT-14", caught_by="sandbox.report.content")
class _KeepsNoContent(FaultySandbox):
    async def collect(self, blobs: BlobWriter) -> Any:
        return await self.inner.collect(Blobs())


@faults.add("passes-variables", breaks="BT-20", caught_by="sandbox.confine.variables")
class _PassesVariables(FaultySandbox):
    async def exec(self, request: ExecRequest, on_output: OutputSink) -> Any:
        passed = {name: value for name, value in os.environ.items() if name.startswith("KIT_")}
        return await self.inner.exec(replace(request, variables=passed), on_output)


@faults.add("sandbox-drops-times", breaks="BT-32", caught_by="sandbox.report.times")
class _DropsTimes(FaultySandbox):
    async def collect(self, blobs: BlobWriter) -> Any:
        return replace(await self.inner.collect(blobs), times=[])


faults.add("forgets-moves", breaks="BT-33", caught_by="sandbox.report.moves")(
    _changing_steps(
        lambda steps: [replace(s, after=s.after and replace(s.after, inode=0)) for s in steps]
    )
)
