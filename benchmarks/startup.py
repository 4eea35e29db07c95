"""Whole processes, against `python -c pass`."""

import asyncio
import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import moorage
from benchmarks.measure import medians, report


async def main() -> None:
    compileall.compile_dir(Path(moorage.__file__).parent, quiet=1)
    program = Path(sys.executable).with_name("moorage")
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        environ = os.environ | {"MOORAGE_HOME": home}
        run = partial(subprocess.run, env=environ, check=True, stdout=subprocess.DEVNULL)
        times = await medians(
            30,
            {
                "python": lambda: run([sys.executable, "-c", "pass"]),
                "help": lambda: run([program, "--help"]),
                "exec": lambda: run([program, "exec", "-C", folder, "true"]),
            },
        )
    report("--help / python -c pass", times["help"], times["python"], 6)
    report("cold exec true / python -c pass", times["exec"], times["python"], 20)


if __name__ == "__main__":
    asyncio.run(main())
