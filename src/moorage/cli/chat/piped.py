"""Reading a chat's messages from a pipe."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator


async def piped_messages() -> AsyncIterator[str]:
    """A line is a message, unless it ends with a backslash."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        with open(sys.stdin.fileno(), "rb", closefd=False) as source:
            for line in source:
                if loop.is_closed():
                    return
                loop.call_soon_threadsafe(lines.put_nowait, line)
        if not loop.is_closed():
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    # A daemon, since a read that never returns must not keep the process from ending.
    threading.Thread(target=read, daemon=True).start()
    message = ""
    while line := await lines.get():
        text = line.decode("utf-8-sig", errors="replace").rstrip("\r\n")
        if text.endswith("\\"):
            message += text[:-1] + "\n"
        else:
            yield message + text
            message = ""
    if message:
        yield message
