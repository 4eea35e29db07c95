"""The NNRP runner: how planning scales, and the frame suite beside the makers' runner.

The second needs MOORAGE_UPSTREAM, and NNRP_MAKERS_BIN: the folder of the makers' built programs.
"""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.measure import Work, medians, report
from tests.support.nnrp_runner import (
    NNRP,
    WIRE_SUITE,
    adapter_results,
    flags,
    load,
    running,
    save,
    small_baseline,
)

ROUNDS = 7


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)


async def scaling(folder: Path, cases: int) -> None:
    def work(count: int) -> Work:
        given = small_baseline(home := folder / str(count), count // 2)
        planning = (*NNRP, "adapter-plan", *flags(**given, output=home / "plan.json"))
        _run(*planning)
        results = save(home / "results.json", adapter_results(load(home / "plan.json")))

        def plan_and_validate() -> None:
            _run(*NNRP, "summary", *flags(**given))
            _run(*planning)
            _run(
                *NNRP, "validate-adapter-results", *flags(plan=home / "plan.json", results=results)
            )

        return plan_and_validate

    times = await medians(3, {"large": work(10 * cases), "small": work(cases)})
    report(f"{10 * cases:,} cases / {cases:,}", times["large"], times["small"], 10)


def frame_suite(folder: Path, programs: Path, suite: Path) -> None:
    """Both runners play the seven frame scenarios against a new reference target of the makers'."""
    runners = {"ours": NNRP, "theirs": (programs / "nnrp-conformance-runner",)}
    times: dict[str, list[float]] = {name: [] for name in runners}
    playing: dict[str, list[float]] = {name: [] for name in runners}
    frames = suite.parent / "cases/runtime-control-e2e.json"
    for number in range(ROUNDS):
        for name, runner in runners.items():
            (home := folder / f"{name}{number}").mkdir()
            given = {"target": home / "target.json", "plan": home / "plan.json"}
            target = (programs / "nnrp-wire-reference-target", "--manifest", given["target"])
            with running(*target, until=given["target"]):
                where = {"results_path": home / "results.json", "evidence_dir": home}
                planning = flags(
                    suite=suite,
                    scenarios=frames,
                    target=given["target"],
                    output=given["plan"],
                    **where,
                )
                _run(*runners["theirs"], "wire-plan", *planning)
                began = time.perf_counter()
                _run(*runner, "wire-run", *flags(**given))
                times[name].append(time.perf_counter() - began)
            results = load(home / "results.json")["results"]
            playing[name].append(
                sum(r["observed_frames"][-1]["timestamp_us"] for r in results) / 1e6
            )
    report("wire-run: ours / the makers'", *map(statistics.median, times.values()), 1)
    report("… its scenarios, up to their last frames", *map(statistics.median, playing.values()), 1)


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # An installed package has its bytecode.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"
        if {"NNRP_MAKERS_BIN", "MOORAGE_UPSTREAM"} <= os.environ.keys():
            suite = Path(os.environ["MOORAGE_UPSTREAM"], "nnrp", WIRE_SUITE)
            frame_suite(Path(folder), Path(os.environ["NNRP_MAKERS_BIN"]), suite)
        else:
            print("wire-run: not measured without NNRP_MAKERS_BIN and MOORAGE_UPSTREAM")
        for cases in (66, 2000):
            await scaling(Path(folder), cases)


if __name__ == "__main__":
    asyncio.run(main())
