"""Fuzz one parser: python -m tests.fuzz TARGET [--seconds N] [--replay FILE]

With atheris installed (`pip install atheris`), coverage guides the search. An input that breaks
the parser, or takes it too long or too much memory, is left in the working directory as `crash-*`,
`timeout-*` or `oom-*`.
"""

import argparse
import random
import resource
import signal
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from tests.fuzz.mutation import mutated

try:
    import atheris
except ImportError:
    atheris = None

with atheris.instrument_imports(include=["moorage"]) if atheris else nullcontext():
    from tests.fuzz.targets import TARGETS

SECONDS_FOR_ONE = 10
MEGABYTES = 2048
LONGEST = 1 << 16


def guided(target, seeds, seconds):
    def mutate(data, longest, seed):
        if seed % 2:
            return atheris.Mutate(data, longest)
        return mutated(data, seeds, random.Random(seed))[:longest]

    corpus = Path(
        tempfile.gettempdir(), f"moorage-fuzz-{target.__name__}"
    )  # It grows with each run.
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = {
        "max_total_time": seconds,
        "timeout": SECONDS_FOR_ONE,
        "rss_limit_mb": MEGABYTES,
        "max_len": LONGEST,
    }
    flags = [f"-{name}={value}" for name, value in limits.items()]
    atheris.Setup([sys.argv[0], str(corpus), *flags], target, custom_mutator=mutate)
    atheris.Fuzz()


def blind(target, seeds, seconds):
    """The same inputs come in the same order on every run."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEGABYTES << 20,) * 2)
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"An input took {SECONDS_FOR_ONE} s."))
    chance, deadline, runs = random.Random(0), time.monotonic() + seconds, 0
    while time.monotonic() < deadline:
        data = mutated(chance.choice(seeds), seeds, chance)[:LONGEST]
        signal.alarm(SECONDS_FOR_ONE)
        try:
            target(data)
        except BaseException:
            Path(f"crash-{target.__name__}").write_bytes(data)
            raise
        runs += 1
    print(f"Done {runs} runs")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--replay", type=Path)
    given = parser.parse_args()
    target, make_seeds = TARGETS[given.target]
    if given.replay:
        target(given.replay.read_bytes())
        return
    seeds = make_seeds()
    assert all(map(target, seeds)), "A seed is refused, so its mutations would test little."
    (guided if atheris else blind)(target, seeds, given.seconds)


main()
