"""Reading a chat's messages, from a person or from a pipe."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent


async def typed_messages(history: Path, commands: Mapping[str, str]) -> AsyncIterator[str]:
    """Enter sends. Alt-Enter, or a backslash before Enter, begins a new line. Ctrl-D ends."""
    keys = KeyBindings()

    @keys.add("enter")
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.newline(copy_margin=False)
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    history.touch(mode=0o600)
    prompt: PromptSession[str] = PromptSession(
        "> ",
        multiline=True,
        prompt_continuation="  ",
        key_bindings=keys,
        history=FileHistory(history),
        completer=WordCompleter(list(commands), meta_dict=commands, sentence=True),
        complete_while_typing=False,
    )
    while True:
        try:
            # The command's own handler of SIGINT must survive the prompt.
            yield await prompt.prompt_async(handle_sigint=False)
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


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
