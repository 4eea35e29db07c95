"""What a case uses to state its expectations and to leave a trace."""

import asyncio
import inspect
import shutil
import tempfile
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import NoReturn, TypeVar

from moorage.conformance.engine.failures import Failure, Finding, Skipped
from moorage.conformance.engine.process import OUTPUT_LIMIT, Process, supervise
from moorage.conformance.engine.trace import Secrets, Trace, shown

T = TypeVar("T")


class Probe:
    """One for each run of a case. An expectation that is not met ends the case."""

    def __init__(
        self, version: str = "", capabilities: Collection[str] = (), secrets: Secrets | None = None
    ) -> None:
        self.version = version
        self.capabilities = frozenset(capabilities)
        self.cleanup = AsyncExitStack()  # Unwound after the case, outside its timeout.
        self.trace = Trace()
        self.warnings: list[Finding] = []
        self.processes: list[Process] = []
        self.awaited = "the case to finish"
        self.alarms: asyncio.Queue[Failure] = asyncio.Queue()
        self._secrets = secrets or Secrets()

    def expect(self, is_met: object, expected: str, seen: object) -> None:
        if not is_met:
            self.fail(expected, seen)

    def equal(self, seen: object, expected: object, what: str) -> None:
        """`True` is not 1 here, at any depth, since it is not on a wire."""
        if seen != expected or _confuses_booleans(seen, expected):
            self.fail(f"{what} to be {_literal(expected)}", _literal(seen))

    def one_of(self, seen: object, allowed: Collection[object], what: str) -> None:
        if not any(seen == value and not _confuses_booleans(seen, value) for value in allowed):
            self.fail(f"{what} to be one of {', '.join(map(_literal, allowed))}", _literal(seen))

    def present(self, value: T | None, expected: str) -> T:
        if value is None:
            self.fail(expected, "nothing")
        return value

    def decode(self, data: str | bytes, shape: type[T], expected: str) -> T:
        """The subject's JSON as `shape`, so that a garbled reply is its failure, not the kit's."""
        import msgspec  # Here, since the Refine bundle has this module and no libraries.

        try:
            return msgspec.json.decode(data, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.fail(expected, f"{shown(data)} ({error})")

    def fail(self, expected: str, seen: object) -> NoReturn:
        raise Failure(expected, shown(seen) or "nothing")

    def warn(self, expected: str, seen: object) -> None:
        """Note a departure from a SHOULD, and go on."""
        self.warnings.append(Finding("mismatch", expected, shown(seen)))

    def skip(self, why: str) -> NoReturn:
        """End the case with no judgement, such as when an optional feature is absent."""
        raise Skipped(why)

    def cannot_exercise(self, feature: str, why: str) -> NoReturn:
        """The subject claims `feature` but gives no way to reach it. This blocks at any level."""
        raise Failure(f"a way to exercise {feature}", why, "unexercised")

    @contextmanager
    def raises(
        self, error: type[Exception] | tuple[type[Exception], ...], expected: str
    ) -> Iterator[None]:
        try:
            yield
        except (Failure, Skipped):
            raise
        except error as raised:
            self.note(f"{type(raised).__name__}: {raised}")
        else:
            self.fail(expected, "no error")

    @asynccontextmanager
    async def waiting_for(self, expected: str, seconds: float | None = None) -> AsyncIterator[None]:
        """Say what a hang in this block was waiting for, and optionally give it less time."""
        outer, self.awaited = self.awaited, expected
        try:
            async with asyncio.timeout(seconds) as limit:
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            raise Failure(expected, f"nothing within {seconds:g} s", "hang") from None
        finally:
            self.awaited = outer

    async def eventually(
        self, look: Callable[[], Awaitable[T | None] | T | None], expected: str
    ) -> T:
        """Call `look` until it gives something true."""
        async with self.waiting_for(expected):
            while True:
                seen = look()
                if value := (await seen if inspect.isawaitable(seen) else seen):
                    return value
                await asyncio.sleep(0.02)

    def sent(self, message: object) -> None:
        self.trace.add(">", message)

    def received(self, message: object) -> None:
        self.trace.add("<", message)

    def note(self, remark: object) -> None:
        self.trace.add("#", remark)

    def secret(self, *values: str | bytes) -> None:
        """Keep these out of the whole report, even from what was traced before this call."""
        for value in values:
            self._secrets.add(value)

    def scratch(self) -> Path:
        """A new private folder, with a path short enough for a Unix socket."""
        folder = Path(tempfile.mkdtemp(prefix="kit-")).resolve()
        self.cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    async def spawn(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        must_live: bool = False,
        output_limit: int = OUTPUT_LIMIT,
    ) -> Process:
        """Start and watch a process that ends with the case."""
        process = await self.cleanup.enter_async_context(
            supervise(command, env=env, cwd=cwd, must_live=must_live, output_limit=output_limit)
        )
        self.watch(process)
        return process

    def watch(self, process: Process) -> None:
        """Fail at once if it floods, or ends though it must live. Report its standard error."""

        async def sound_alarm() -> None:
            self.alarms.put_nowait(await process.failed())

        self.processes.append(process)
        self.cleanup.callback(asyncio.create_task(sound_alarm()).cancel)


def _literal(value: object) -> str:
    return shown([value])[1:].removesuffix("]") if isinstance(value, (str, bytes)) else shown(value)


def _confuses_booleans(left: object, right: object) -> bool:
    """For two values that Python holds equal."""
    if isinstance(left, dict) and isinstance(right, dict):
        return any(_confuses_booleans(value, right[key]) for key, value in left.items())
    if isinstance(left, (list, tuple)) and isinstance(right, (list, tuple)):
        return any(map(_confuses_booleans, left, right))
    return isinstance(left, bool) != isinstance(right, bool)
