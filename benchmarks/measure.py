"""What the benchmarks share."""

import os
import statistics
import time
from collections.abc import Awaitable, Callable, Mapping

import msgspec

# Names the file in which `python -m benchmarks` collects the figures for its table.
FIGURES_VARIABLE = "BENCHMARK_FIGURES"

Work = Callable[[], Awaitable[object] | object]


class Figure(msgspec.Struct, frozen=True):
    """`target` is the most that `value` may be, or with `at_least` the least."""

    name: str
    value: float
    target: float | None = None
    unit: str = ""
    at_least: bool = False

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        is_met = self.value >= self.target if self.at_least else self.value <= self.target
        return "meets" if is_met else "MISSES"

    @property
    def value_text(self) -> str:
        return self._text(self.value)

    @property
    def target_text(self) -> str:
        if self.target is None:
            return ""
        return f"{'≥' if self.at_least else '≤'} {self._text(self.target)}"

    def _text(self, number: float) -> str:
        digits = f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
        return f"{digits} {self.unit}".strip()


async def medians(rounds: int, works: Mapping[str, Work], *, burst: int = 1) -> dict[str, float]:
    """Seconds for each work. They take turns, so that a busy moment falls on all alike.

    Each runs `burst` times in a row, so that what it leaves to the background slows only itself.
    """
    samples: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            for _ in range(burst):
                began = time.perf_counter()
                if isinstance(outcome := work(), Awaitable):
                    await outcome
                samples[name].append(time.perf_counter() - began)
    return {name: statistics.median(times) for name, times in samples.items()}


def report(name: str, subject: float, baseline: float, target: float) -> None:
    """Record the ratio of two times, which should be at most `target`."""
    times = f"{subject * 1000:9.2f} ms / {baseline * 1000:8.2f} ms"
    record(Figure(name, subject / baseline, target), times)


def record(figure: Figure, detail: str = "") -> None:
    """Print a figure after what it was made of, and keep it for the table."""
    made_of = f"{detail} = " if detail else ""
    line = f"{figure.name:<44} {made_of}{figure.value_text}  {figure.verdict} {figure.target_text}"
    print(line.rstrip(), flush=True)
    if path := os.environ.get(FIGURES_VARIABLE):
        with open(path, "ab") as figures:
            figures.write(msgspec.json.encode(figure) + b"\n")
