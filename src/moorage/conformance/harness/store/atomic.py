"""Changing the files whole or not at all, while other programs use them."""

import os
from collections.abc import Callable
from typing import cast

from msgspec.structs import replace

from moorage.conformance import Cases, Probe
from moorage.conformance.engine.cases import Check
from moorage.conformance.harness.store.bench import DIRECTORY, Bench, file
from moorage.conformance.harness.trees import picture, plant
from moorage.core.effects import FOLDER, Step, TimeChange
from moorage.core.store import AtomicStore, Moment, NotAppliedError

cases = Cases[Bench](section="workspace-format.md 9")


def _case(name: str, rule: str, covers: str) -> Callable[[Check[Bench]], Check[Bench]]:
    return cases.add(f"store.atomic.{name}", rule, covers=covers, needs="atomic", versions="2")


async def _apply(bench: Bench, *steps: Step, since: Moment | None = None) -> dict[bytes, str]:
    """The obstacles that refused the steps, if any did."""
    bench.probe.sent(steps)
    turn = f"t_{len(await bench.types())}"
    try:
        await cast(AtomicStore, bench.store).apply(bench.change(turn, *steps), since)
    except NotAppliedError as error:
        return {obstacle.step.path: obstacle.kind for obstacle in error.obstacles}
    return {}


@_case("whole", "One obstacle refuses every step, and stores nothing.", "WF-43")
async def whole(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"a": "1", "m": "mine", "z": "1"})
    before = picture(bench.folder), await bench.types()
    steps = [bench.step(b"a", b"1", b"2"), bench.step(b"z", b"1", None)]
    refusal = await _apply(bench, *steps, bench.step(b"m", b"1", b"2"))
    probe.equal(refusal, {b"m": "changed"}, "the obstacles")
    probe.equal((picture(bench.folder), await bench.types()), before, "the folder and the log")
    probe.equal(await _apply(bench, *steps), {}, "the obstacles without that step")
    probe.equal(sorted(picture(bench.folder)), [b"a", b"m"], "the folder")


@_case("moment", "A moment divides earlier edits from later ones.", "WF-44")
async def moment(bench: Bench, probe: Probe) -> None:
    store, steps = cast(AtomicStore, bench.store), [bench.step(n, b"1", b"2") for n in (b"a", b"b")]
    for _ in range(20):
        plant(bench.folder, {"a": "1"})
        since = await store.now()
        plant(bench.folder, {"b": "1"})
        found = [obstacle.step.path for obstacle in await store.review(steps, since)]
        probe.equal(found, [b"b"], "the paths that were touched since")


@_case("in-use", "A file that is open for writing is not replaced.", "WF-45")
async def in_use(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"open": "1"})
    with (bench.folder / "open").open("a"):
        for after in (b"2", None):
            refusal = await _apply(bench, bench.step(b"open", b"1", after))
            probe.equal(refusal, {b"open": "in_use"}, "the obstacles")


@_case("identity", "An open file follows a rename, a new mode and an append.", "WF-46")
async def identity(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"log": "1"})
    with (bench.folder / "log").open("ab", buffering=0) as log:
        await _apply(bench, bench.step(b"log", b"1", b"12"))
        log.write(b"3")
        moving = bench.step(b"log", b"12", None), bench.step(b"d/log", None, file(b"12", 0o600))
        await _apply(bench, bench.step(b"d", None, DIRECTORY), *moving)
        log.write(b"4")
    expected = {b"d": ("drwxr-xr-x", b""), b"d/log": ("-rw-------", b"1234")}
    probe.equal(picture(bench.folder), expected, "the folder")


@_case("times", "Times are set as given, and alone make no journal entry.", "WF-47")
async def times(bench: Bench, probe: Probe) -> None:
    plant(bench.folder, {"a": "1"})
    await _apply(bench, step := bench.step(b"a", b"1", b"2"))
    given = probe.present(step.after, "an entry").mtime_ns
    probe.equal(os.stat(bench.folder / "a").st_mtime_ns, given, "the time of an edited file")
    commit = bench.change("t_touch")
    update = probe.present(commit.files, "an update")
    update = replace(update, times=[TimeChange(FOLDER, b"a", given, 2 * 10**9)])
    await cast(AtomicStore, bench.store).apply(replace(commit, files=update), None)
    probe.equal(os.stat(bench.folder / "a").st_mtime, 2, "the time of a touched file")
    probe.equal(len(await bench.store.journal()), 1, "the number of journal entries")
