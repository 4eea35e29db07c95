"""What the benchmarks share."""

import statistics
import time
from collections.abc import Awaitable, Callable, Mapping

Work = Callable[[], Awaitable[object] | object]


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
    """Print two times, their ratio, and whether that is at most `target`."""
    ratio = subject / baseline
    verdict = "meets" if ratio <= target else "MISSES"
    times = f"{subject * 1000:9.2f} ms / {baseline * 1000:8.2f} ms"
    print(f"{name:<44}{times} = {ratio:5.2f}  {verdict} {target}", flush=True)
