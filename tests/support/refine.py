"""A real Refine server for tests, and the makers' programs if the machine has them."""

import asyncio
import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from moorage.protocols.refine import Identity, TextBuffer
from moorage.writing.checker import Checker
from moorage.writing.engines.replacements import ReplacementEngine
from tests.support.command_line import MOORAGE

IDENTITY = Identity("org.example.test", "1", "pytest")


class Typos(ReplacementEngine):
    """It notes what it is asked, and waits at `gate`."""

    def __init__(self):
        super().__init__(lambda: {"teh": "the"}, stands_alone=True)
        self.asked = []
        self.gate = asyncio.Event()
        self.gate.set()

    async def check(self, block, language):
        self.asked.append(block.prose)
        await self.gate.wait()
        return await super().check(block, language)

    def checker(self):
        return Checker([self])


class Recorder(TextBuffer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.shown = []

    def present(self, presentation):
        super().present(presentation)
        self.shown += filter(None, [presentation])


async def until(look):
    while not (value := look()):
        await asyncio.sleep(0.005)
    return value


@contextmanager
def serving(*arguments, environ=None):
    """`moorage refine serve`, and its descriptor."""
    with subprocess.Popen(
        [*MOORAGE, "refine", "serve", "--json", *map(str, arguments)],
        env=os.environ | (environ or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            yield process, Path(json.loads(line)["descriptor"])
        finally:
            process.terminate()


def outside(variable, what):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name {what}")
    return Path(os.environ[variable])
