"""Driving a wrapped program."""

import asyncio
import shlex
import time
from contextlib import asynccontextmanager

from moorage.core.effects import steps_of


class WrappedShell:
    """A bash that reads commands from a pipe, and so keeps its directory and its open files."""

    def __init__(self, program, streams):
        self.program = program
        self._streams = streams

    async def run(self, command):
        self._streams.stdin.write(f"eval {shlex.quote(command)} 2>&1; printf '\\0'\n".encode())
        return (await self._streams.stdout.readuntil(b"\0"))[:-1].decode(errors="surrogateescape")

    async def turn(self, command, prompt=None):
        await self.program.begin_turn(prompt or command)
        await self.run(command)
        return await self.program.end_turn()

    async def sees(self, command):
        await self.program.catch_up()
        return await self.run(command)


@asynccontextmanager
async def wrapped_shell(session, **options):
    async with session.wrap(["bash"], **options) as program:
        yield WrappedShell(program, await program.streams())


def paths_of(result):
    return sorted(step.path.decode() for step in steps_of(result.changes))


async def eventually(is_true):
    async with asyncio.timeout(60):
        while not await is_true():
            await asyncio.sleep(0.02)


def wait_until(is_true):
    deadline = time.monotonic() + 60
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.02)
