"""Driving a sandbox provider as the runtime does."""

import asyncio
import os
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from moorage.core.blobs import digest_of
from moorage.core.effects import FOLDER, Root, SyncReport, changes_of
from moorage.core.sandbox import ExecRequest, Exit, SandboxSpec


class MemoryBlobs(dict):
    def put(self, data):
        self[digest_of(data)] = data
        return digest_of(data)

    def put_file(self, descriptor):
        data = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
        return self.put(data), len(data)


@dataclass
class Ran:
    exit: Exit | None = None
    report: SyncReport | None = None
    output: dict = field(default_factory=lambda: {"stdout": b"", "stderr": b""})
    blobs: MemoryBlobs = field(default_factory=MemoryBlobs)

    @property
    def text(self):
        """The standard output of a command that must have succeeded."""
        assert self.exit.code == 0, self.output
        return os.fsdecode(self.output["stdout"])

    @property
    def changes(self):
        assert self.exit.code == 0, self.output
        return {change.label: change.kind for change in changes_of(self.report.steps)}

    def step(self, path):
        (step,) = [step for step in self.report.steps if step.path == os.fsencode(path)]
        return step


class Driver:
    def __init__(self, provider, folder, scratch):
        self.provider = provider
        self.spec = SandboxSpec((Root(FOLDER, str(folder)),), str(scratch))

    async def run(self, script, *, timeout=60, on_output=None, before_release=None):
        ran = Ran()

        def sink(stream, data):
            ran.output[stream] += data
            if on_output:
                on_output(data)

        sandbox = await self.provider.acquire(self.spec)
        try:
            await sandbox.hydrate()
            ran.exit = await sandbox.exec(ExecRequest(os.fsencode(script), timeout), sink)
            ran.report = await sandbox.collect(ran.blobs)
            if before_release:
                before_release(ran)
        finally:
            await sandbox.release()
        return ran


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
        if content.startswith("#!"):
            (root / name).chmod(0o755)


def processes_with(marker):
    """The host's processes that have `marker` among their arguments."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if marker.encode() in path.read_bytes().split(b"\0"):
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def leftovers(scratch):
    """What providers have left in a scratch area, apart from what is meant to last."""
    return [name for name in os.listdir(scratch) if not name.startswith(("cache-", "mirror-"))]


def needs(box, capability):
    if capability not in box.provider.capabilities:
        pytest.skip(f"{box.provider.name} does not declare {capability}")
