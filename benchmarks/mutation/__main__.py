"""Draw mutants of Moorage's six protocol implementations, and run only the kit against each.

A mutant is caught if a case that the sound implementation passes fails on it twice, the second time
alone and on a new process. If that is a timeout, which a busy machine can cause too, the sound
implementation must then pass the case in half of the time. `survivors.toml` names the sample, and
sorts its survivors. One that it does not list counts as a miss, and is printed for sorting.
"""

import argparse
import asyncio
import logging
import os
import random
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec

from benchmarks.measure import Figure, record
from benchmarks.mutation.mutants import Mutant, mutants_of
from benchmarks.mutation.subjects import NAMES, StillbornError, files_of, running
from moorage.conformance import Case, CaseResult, Selection, Subject, run
from moorage.conformance.engine.runner import Examination, secrets_of

SURVIVORS = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())


class Outcome(msgspec.Struct):
    """Of one mutant. The sound implementation has no ID, and has the time of each case."""

    name: str
    id: str = ""
    change: str = ""
    is_stillborn: bool = False
    case: str = ""
    level: str = ""
    finding: str = ""  # The kind of failure that caught it.
    load: float = 0  # The machine's load average at that time.
    seconds: dict[str, float] = {}


async def time_cases(name: str) -> Outcome:
    async with running(name, None) as subject:
        report = await run(subject)
    if failed := [case.id for case in report.cases if case.failure]:
        raise SystemExit(f"Moorage's own {name} fails {', '.join(failed)}.")
    return Outcome(name, seconds={c.id: c.seconds for c in report.cases if c.verdict == "pass"})


async def judge(subject: Subject, case: Case, timeout: float) -> CaseResult:
    return await Examination(subject, Selection(timeout=timeout), secrets_of(subject)).judge(case)


async def first_failure(
    subject: Subject, waiting: list[Case], seconds: dict[str, float]
) -> Case | None:
    """Takes cases from `waiting` until one fails."""
    failed: list[Case] = []

    async def work(alone: bool) -> None:
        while waiting and waiting[0].alone == alone and not failed:
            case = waiting.pop(0)
            if (await judge(subject, case, 5 + 4 * seconds[case.id])).verdict == "fail":
                failed.append(case)

    await asyncio.gather(*(work(False) for _ in range(subject.suite.concurrency)))
    await work(True)
    waiting[:0] = failed[1:]
    return failed[0] if failed else None


async def confirm(name: str, mutant: Mutant, case: Case, timeout: float) -> str | None:
    """The kind of failure, if the mutant fails the case again and is to blame for that."""
    async with running(name, mutant) as subject:
        result = await judge(subject, case, timeout)
    if result.verdict != "fail":
        return None
    if result.failure.kind == "hang":
        async with running(name, None) as sound:
            if (await judge(sound, case, timeout / 2)).verdict != "pass":
                return None
    return result.failure.kind


async def try_mutant(name: str, mutant: Mutant, seconds: dict[str, float]) -> Outcome:
    outcome, waiting = Outcome(name, mutant.id, mutant.change), None
    try:
        while True:
            async with running(name, mutant) as subject:
                if waiting is None:
                    waiting = [case for case in subject.suite.cases if case.id in seconds]
                    waiting.sort(key=lambda c: (c.alone, c.level != "mandatory", seconds[c.id]))
                if not (case := await first_failure(subject, waiting, seconds)):
                    return outcome
            if finding := await confirm(name, mutant, case, 10 + 6 * seconds[case.id]):
                catch = {"case": case.id, "level": case.level, "finding": finding}
                return msgspec.structs.replace(outcome, **catch, load=os.getloadavg()[0])
    except StillbornError:
        return msgspec.structs.replace(outcome, is_stillborn=True)


def drawn(name: str, seed: int) -> Iterator[Mutant]:
    """All of an implementation's mutants, in random order."""
    mutants = {mutant.id: mutant for path in files_of(name) for mutant in mutants_of(path)}
    return iter(random.Random(f"{name} {seed}").sample(list(mutants.values()), len(mutants)))


async def sample(options: argparse.Namespace, outcomes: list[Outcome]) -> bool:
    """Adds to `outcomes`, and says whether the sample is complete."""
    deadline = time.monotonic() + options.seconds

    def keep(outcome: Outcome) -> Outcome:
        outcomes.append(outcome)
        if options.journal:
            with options.journal.open("ab") as journal:
                journal.write(msgspec.json.encode(outcome) + b"\n")
        return outcome

    for name in options.only or NAMES:
        known = {each.id: each for each in outcomes if each.name == name}
        recorded = SURVIVORS[name]
        wanted = (options.each or recorded["size"]) - sum(
            bool(e.id) and not e.is_stillborn for e in known.values()
        )
        if wanted <= 0:
            continue
        if time.monotonic() > deadline:
            return False
        seconds = (known.get("") or keep(await time_cases(name))).seconds
        mutants = (
            mutant
            for mutant in drawn(name, options.seed or recorded["seed"])
            if mutant.id not in known
        )
        places = list(range(wanted))

        async def work(name=name, seconds=seconds, mutants=mutants, places=places) -> None:
            while places and time.monotonic() < deadline:
                places.pop()
                if keep(await try_mutant(name, next(mutants), seconds)).is_stillborn:
                    places.append(0)

        await asyncio.gather(*(work() for _ in range(options.jobs)))
        if places:
            return False
    return True


def kind_of(survivor: Outcome) -> str:
    kind: str = SURVIVORS[survivor.name]["survivors"].get(survivor.id, "unsorted")
    return kind.partition(":")[0]


def show(outcomes: list[Outcome]) -> None:
    tally: Counter[tuple[str, str]] = Counter()
    for each in outcomes:
        if each.id and not each.is_stillborn:
            kind = "caught" if each.case else kind_of(each)
            tally[each.name, kind] += 1
            tally["all", kind] += 1
            if kind == "unsorted":
                print(f"Survived: {each.name} {each.id}  {each.change[:200]}")
    for name in (*NAMES, "all"):
        print(
            f"{name:<16}",
            ", ".join(f"{n} {kind}" for (of, kind), n in sorted(tally.items()) if of == name),
        )
    optional = sum(each.level not in ("", "mandatory") for each in outcomes)
    stillborn = sum(each.is_stillborn for each in outcomes)
    print(f"{optional} were caught by an optional case. {stillborn} more could not start.")
    loads = [each.load for each in outcomes if each.finding == "hang"]
    print(f"{len(loads)} were caught by a timeout, at a load of up to {max(loads, default=0):.1f}.")
    caught, total = tally["all", "caught"], sum(n for (of, _), n in tally.items() if of == "all")
    breaking = caught + tally["all", "missed"] + tally["all", "unsorted"]
    record(Figure("caught, of all mutants", 100 * caught / total, unit="%"), f"{caught} / {total}")
    share = Figure(
        "caught, of those that break a requirement", 100 * caught / max(breaking, 1), 90, "%", True
    )
    record(share, f"{caught} / {breaking}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutation", description=__doc__)
    parser.add_argument("--seed", type=int, help="draw another sample")
    parser.add_argument("--each", type=int, help="mutants of each implementation")
    parser.add_argument("--only", action="append", choices=NAMES)
    parser.add_argument("--jobs", type=int, default=2, help="mutants at once")
    parser.add_argument(
        "--journal", type=Path, help="keep outcomes here, and go on from those there"
    )
    parser.add_argument(
        "--seconds", type=float, default=float("inf"), help="then start no more, and exit with 75"
    )
    options = parser.parse_args()
    logging.disable()  # A mutant's broken connections are no news.
    earlier = options.journal.read_bytes() if options.journal and options.journal.exists() else b""
    outcomes = msgspec.json.Decoder(Outcome).decode_lines(earlier)
    if not asyncio.run(sample(options, outcomes)):
        raise SystemExit(75)
    show(outcomes)


if __name__ == "__main__":
    main()
