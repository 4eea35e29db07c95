"""How the kit reaches a client: by the makers' adapter contract, and by its own richer one."""

import json
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from moorage.conformance.engine.failures import Failure
from moorage.conformance.engine.probe import Probe
from moorage.conformance.engine.process import Process
from moorage.conformance.refine.samples import Json
from moorage.conformance.refine.wire import STEP_SECONDS
from moorage.protocols.refine import portable
from moorage.protocols.refine.errors import ProtocolError

Ask = Callable[[Json], Awaitable[Json]]


class Adapter(Protocol):
    async def play(self, probe: Probe, descriptor: Path, scenario: str, root: Path) -> None:
        """Run to the end. Raises `Failure` unless it reports success."""

    async def drive(self, probe: Probe) -> Ask:
        """Start the richer adapter, which answers one request at a time."""


class CommandAdapter:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = tuple(command)

    async def play(self, probe: Probe, descriptor: Path, scenario: str, root: Path) -> None:
        arguments = ("--descriptor", str(descriptor), "--scenario", scenario)
        process = await probe.spawn([*resolved(self._command, root), *arguments], cwd=root)
        result = await result_of(process)
        seen = {key: result.get(key) for key in ("status", "scenario")}
        probe.equal(seen, {"status": "ok", "scenario": scenario}, "the adapter's result")

    async def drive(self, probe: Probe) -> Ask:
        process = await probe.spawn([*self._command, "--drive"], must_live=True)
        probe.cleanup.callback(process.close_stdin)

        async def ask(request: Json) -> Json:
            process.write(json.dumps(request).encode() + b"\n")
            async with probe.waiting_for(f"the adapter's reply to {request['op']}", STEP_SECONDS):
                return probe.decode(await process.read_line(), dict[str, Any], "a JSON object")

        return ask


def resolved(command: Sequence[str], root: Path) -> list[str]:
    """An adapter runs in the package's root. A path that is only where it was typed still works."""

    def place(word: str, is_program: bool) -> str:
        looks_like_path = "/" in word or (not is_program and "." in word)
        try:
            is_only_here = looks_like_path and Path(word).is_file() and not (root / word).exists()
        except OSError:  # Such as a whole script given as one argument.
            return word
        return str(Path(word).absolute()) if is_only_here else word

    return [place(word, number == 0) for number, word in enumerate(command)]


async def result_of(process: Process) -> Json:
    process.close_stdin()
    status, output = await process.finish()
    if status:
        raise Failure("the adapter to succeed", process.ending, "crash")
    try:
        result = portable.load(output)
    except ProtocolError:
        result = None
    if not isinstance(result, dict):
        raise Failure("one JSON object on standard output", "other output" if output else "nothing")
    return result
