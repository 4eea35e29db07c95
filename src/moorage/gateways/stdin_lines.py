"""Reading standard input in a way that a signal can interrupt."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import suppress


async def stdin_lines() -> AsyncIterator[bytes]:
    """The event loop cannot watch a file, and an executor's thread would hold up the exit."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes](1)

    def read() -> None:
        with suppress(CancelledError, RuntimeError), open(0, "rb", closefd=False) as stdin:
            while True:
                line = stdin.readline()
                asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()
                if not line:
                    return

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line
