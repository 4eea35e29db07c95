import shutil
import subprocess
import sys
from pathlib import Path

import benchmarks
from benchmarks.__main__ import benchmark_names

BODIES = {
    "met": "report('quick', 1, 2, 3); record(Figure('share', 91, 80, '%', at_least=True))",
    "missed": "record(Figure('share', 79, 80, '%', at_least=True))",
    "broken": "report('before the end', 1, 2, 3); raise SystemExit(3)",
    "silent": "pass",
}


def test_every_benchmark_is_found_and_no_helper():
    assert {"transaction", "tasks"} <= set(benchmark_names())
    assert not {"measure", "__main__"} & set(benchmark_names())


def test_the_table_has_each_figure_and_each_failure(tmp_path):
    (package := tmp_path / "benchmarks").mkdir()
    for name in ("__init__.py", "__main__.py", "measure.py"):
        shutil.copy(Path(benchmarks.__file__).with_name(name), package)
    for name, body in BODIES.items():
        text = f'from benchmarks.measure import *\nif __name__ == "__main__":\n    {body}'
        (package / f"{name}.py").write_text(text)

    def run(*names):
        command = [sys.executable, "-m", "benchmarks", *names]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        rows = done.stdout.rpartition("\n\n")[2].splitlines()[1:]
        return done.returncode, [" ".join(row.split()) for row in rows]

    met = ["met quick 0.5 ≤ 3 meets", "met share 91 % ≥ 80 % meets"]
    assert run("met") == (0, met)
    assert run() == (
        1,
        [
            "broken before the end 0.5 ≤ 3 meets",
            "broken It exited with 3 FAILED",
            *met,
            "missed share 79 % ≥ 80 % MISSES",
            "silent It recorded no figure FAILED",
        ],
    )
