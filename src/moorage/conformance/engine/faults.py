"""Seeded faults, with which a suite proves what it catches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

from moorage.conformance.engine.cases import Subject, names

# Whatever a suite puts around a sound subject to break it: a class, a rewriter of frames.
W = TypeVar("W")


@dataclass(frozen=True)
class Fault(Generic[W]):
    name: str
    wrapper: W
    _: KW_ONLY
    breaks: str  # The requirement. No two faults of a trial break the same one.
    caught_by: tuple[str, ...]  # Case IDs or patterns, tried in this order.
    timeout: float | None = None  # Shortens the wait for a fault that shows as a hang.


class Faults(Generic[W]):
    """The faults of one module."""

    def __init__(self) -> None:
        self._faults: list[Fault[W]] = []

    def __iter__(self) -> Iterator[Fault[W]]:
        return iter(self._faults)

    def add(
        self,
        name: str,
        *,
        breaks: str,
        caught_by: str | Iterable[str],
        timeout: float | None = None,
    ) -> Callable[[W], W]:
        def decorate(wrapper: W) -> W:
            fault = Fault(name, wrapper, breaks=breaks, caught_by=names(caught_by), timeout=timeout)
            self._faults.append(fault)
            return wrapper

        return decorate


@dataclass(frozen=True)
class Trial(Generic[W]):
    """Faults for one role. `subject(wrapper)` is a faulty subject, `subject(None)` a sound one."""

    subject: Callable[[W | None], AbstractAsyncContextManager[Subject[Any]]]
    faults: Sequence[Fault[W]]
    _: KW_ONLY
    concurrency: int = 1  # How many faulty subjects may be open at once.
