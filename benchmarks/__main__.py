"""Run benchmarks, each in a process of its own, and show every figure against its target.

Exits 1 if one of them fails, records no figure, or misses a target.
"""

import argparse
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from benchmarks.measure import FIGURES_VARIABLE, Figure

HERE = Path(__file__).parent
_HEADING = ("Benchmark", "Measure", "Figure", "Target", "")

Row = tuple[str, str, str, str, str]


def benchmark_names() -> list[str]:
    """Every module here that can be run."""
    found = (module for module in pkgutil.iter_modules([str(HERE)]) if module.name != "__main__")
    return [
        module.name
        for module in found
        if (HERE / module.name / "__main__.py").exists()
        or (not module.ispkg and '"__main__"' in (HERE / f"{module.name}.py").read_text())
    ]


def run(name: str) -> list[Row]:
    print(f"\n== {name}, at a load average of {os.getloadavg()[0]:.1f}", flush=True)
    with tempfile.NamedTemporaryFile() as collected:
        status = subprocess.call(
            [sys.executable, "-m", f"benchmarks.{name}"],
            cwd=HERE.parent,
            env=os.environ | {FIGURES_VARIABLE: collected.name},
        )
        figures = msgspec.json.Decoder(Figure).decode_lines(collected.read())
    rows = [(name, f.name, f.value_text, f.target_text, f.verdict) for f in figures]
    if status or not figures:
        problem = f"It exited with {status}" if status else "It recorded no figure"
        rows.append((name, problem, "", "", "FAILED"))
    return rows


def table(rows: list[Row]) -> str:
    widths = [max(map(len, column)) for column in zip(_HEADING, *rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (_HEADING, *rows))


def main() -> int:
    known = benchmark_names()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(known)}")
    rows = [row for name in names for row in run(name)]
    print(f"\n{table(rows)}")
    return int(any(row[-1] in ("MISSES", "FAILED") for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
