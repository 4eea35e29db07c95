"""A wrapped program: its keystrokes against tmux's, its checkpoints, and its cost when idle."""

import asyncio
import os
import pty
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from pathlib import Path

import moorage
from benchmarks.measure import Figure, Work, medians, record, report
from benchmarks.parallel import children_of

# The program itself echoes each key, as an editor or an agent does.
ECHO = ["sh", "-c", "stty raw -echo; printf ready; exec cat"]
IDLE_SECONDS = 10


@contextmanager
def on_a_terminal(command: list[str], directory: Path) -> Iterator[tuple[int, int]]:
    """The terminal's master side and the process id, once the program is ready."""
    master, slave = pty.openpty()
    environ = os.environ | {"TERM": "xterm", "MOORAGE_HOME": str(directory / "home"), "TMUX": ""}
    with subprocess.Popen(
        ["setsid", "--ctty", *command],
        cwd=directory / "folder",
        env=environ,
        stdin=slave,
        stdout=slave,
        stderr=slave,
    ) as process:
        os.close(slave)
        try:
            read_until(master, b"ready")
            while select.select([master], [], [], 0.5)[0]:
                os.read(master, 65536)
            yield master, process.pid
        finally:
            os.close(master)


def read_until(master: int, wanted: bytes) -> None:
    seen = b""
    while wanted not in seen:
        seen += os.read(master, 65536)


def press_a_key(master: int) -> None:
    os.write(master, b"~")
    read_until(master, b"~")


def processor_seconds(pid: str) -> float:
    """Of a process, its threads and its descendants."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    own = sum(int(path.read_text().split()[0]) for path in threads) / 1e9
    return own + sum(map(processor_seconds, children_of(pid)))


async def measure_terminal(directory: Path) -> None:
    (directory / "folder").mkdir()
    wrap = [sys.executable, "-m", "moorage", "wrap", "--", *ECHO]
    tmux = ["tmux", "-S", str(directory / "tmux"), "-f", os.devnull, "new-session", *ECHO]
    tmux += [";", "set", "destroy-unattached"]
    with (
        on_a_terminal(wrap, directory) as (ours, pid),
        on_a_terminal(tmux, directory) as (theirs, _),
    ):
        works = {"wrap": partial(press_a_key, ours), "tmux": partial(press_a_key, theirs)}
        times = await medians(100, works, burst=10)
        report("a keystroke's echo / through tmux", times["wrap"], times["tmux"], 2)
        before, began = processor_seconds(str(pid)), time.monotonic()
        await asyncio.sleep(IDLE_SECONDS)
        share = (processor_seconds(str(pid)) - before) / (time.monotonic() - began)
        record(Figure("an idle program, share of a core", 100 * share, 1, "%"))


async def one_file_after(count: int, directory: Path, stack: AsyncExitStack) -> Work:
    """Change `count` files, and return what changes one more and takes a checkpoint."""
    (folder := directory / f"after-{count}").mkdir()
    workspace = await stack.enter_async_context(moorage.open(folder, home=directory / "home"))
    program = await stack.enter_async_context((await workspace.new_session()).wrap(["bash"]))
    stdin, stdout, _ = await program.streams()

    async def checkpoint(script: str, expected: int) -> None:
        await program.begin_turn()
        stdin.write(f"{script}; echo\n".encode())
        await stdout.readline()
        result = await program.end_turn()
        assert result and (result.outcome, len(result.changes)) == ("applied", expected), result

    await checkpoint(f"for n in $(seq {count}); do echo $n >file$n; done", count)
    return partial(checkpoint, "echo more >>file1", 1)


async def measure_checkpoints(directory: Path) -> None:
    async with AsyncExitStack() as stack:
        works = {str(n): await one_file_after(n, directory, stack) for n in (10, 10_000)}
        times = await medians(10, works, burst=5)
    report("one file's checkpoint, after 10,000 / 10", times["10000"], times["10"], 2)


async def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        await measure_terminal(Path(directory))
        await measure_checkpoints(Path(directory))


if __name__ == "__main__":
    asyncio.run(main())
