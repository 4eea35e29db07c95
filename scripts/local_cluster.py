"""Run a small cluster on loopback until interrupted. Its data stays for the next time."""

import argparse
import json
import os
import secrets
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from moorage.app.home import find_home
from moorage.core.documents import write_private
from scripts.cluster_servers import MissingProgramError, Postgres, SeaweedFS


def start(stack: ExitStack, folder: Path, name: str, environ: dict[str, str], *words: str) -> dict:
    """Start one node or worker, with a home of its own, and return what it announces."""
    log = stack.enter_context((folder / f"{name}.log").open("ab"))
    process = subprocess.Popen(
        [sys.executable, "-m", "moorage", *words, "--json", "--port", "0"],
        env={**os.environ, **environ, "MOORAGE_HOME": str(folder / name)},
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,
    )
    stack.enter_context(process)
    stack.callback(process.terminate)
    if not (line := process.stdout.readline()):
        raise RuntimeError(f"{name} did not start. See {log.name}.")
    return json.loads(line)


def run(stack: ExitStack, folder: Path, nodes: int, workers: int) -> None:
    postgres, storage = Postgres(folder / "postgres"), SeaweedFS(folder / "seaweedfs")
    print("Starting PostgreSQL and SeaweedFS…", file=sys.stderr)
    stack.enter_context(postgres)
    stack.enter_context(storage)
    if not (key := folder / "key").exists():
        write_private(key, secrets.token_hex(32).encode())
    environ = {"MOORAGE_STORE": postgres.url(), "MOORAGE_KEY": key.read_text(), **storage.environ()}
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in environ.items())
    write_private(folder / "env", exports.encode())
    for number in range(1, nodes + 1):
        node = start(stack, folder, f"node{number}", environ, "serve")
        print(f"Node {number}    {node['page']}")
    for number in range(1, workers + 1):
        worker = start(stack, folder, f"worker{number}", environ, "worker")
        print(f"Worker {number}  {worker['monitor']}/readyz")
    print(f"To use it from a shell: . {shlex.quote(str(folder / 'env'))}")
    print(f"The logs are in {folder}. Ctrl-C stops everything.", flush=True)
    signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser("scripts/cluster", description=__doc__)
    parser.add_argument("--folder", type=Path, default=find_home() / "trial-cluster")
    parser.add_argument("--nodes", type=int, default=2)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM):  # A background job starts with the first off.
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            run(stack, options.folder.resolve(), options.nodes, options.workers)
    except (MissingProgramError, RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
