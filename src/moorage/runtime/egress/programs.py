"""Programs that run in the sandbox as a shim, and are answered outside it.

The shim sends `CALL token name count`, a line feed, and each argument with a NUL after it. The
reply is the exit code, the standard error and a file's name, each with a NUL after it, then the
standard output, which goes to that file if one is named. Before it, `input` and a NUL ask for the
standard input, which the shim ends with a mark, since bash cannot close half a socket.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import Struct

from moorage.core.errors import MoorageError, UsageError
from moorage.core.hosts import Host
from moorage.core.results import Mode
from moorage.core.text import valid_text
from moorage.runtime.egress.streams import Streams
from moorage.runtime.policy.live_approvals import Questions

# Bash opens the socket itself, so the shim needs no interpreter to start and no other tool.
SHIM = rb"""exec 3<>"/dev/tcp/127.0.0.1/${MOORAGE_GATEWAY%:*}" || exit 125
printf 'CALL %s %s %s\n' "${MOORAGE_GATEWAY#*:}" "${0##*/}" $# >&3
(($#)) && printf '%s\0' "$@" >&3
field() { IFS= read -rd '' -u3 "$1" || exit 125; }
field code
if [[ $code == input ]]; then head -c 8000001 >&3; printf '\0\0end\0' >&3; field code; fi
field problem; field file
printf %s "$problem" >&2
if [[ $file ]]; then { cat <&3; } >"$file" && exit "$code"; code=73; fi
cat <&3
exit "$code"
"""
_MOST_ARGUMENTS = 1000
_MOST_NOTES = 10
_LARGEST_INPUT = 8_000_000
_END_OF_INPUT = b"\0\0end\0"


async def _no_input() -> bytes:
    return b""


@dataclass
class Caller:
    """One running command. A background job has no `questions`, since it has no turn to wait in."""

    session: str
    mode: Mode
    questions: Questions | None = None
    notes: list[str] = field(default_factory=list)
    read_input: Callable[[], Awaitable[bytes]] = _no_input
    """The standard input of the program that is being answered. Read it at most once."""
    has_called_out: bool = False
    """Whether it has used the gateway, and so may have had effects outside its view."""

    def note(self, text: str) -> None:
        """Tell the model something, with the command's result."""
        if text not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(text)


class Reply(Struct, frozen=True):
    stdout: bytes = b""
    stderr: str = ""
    code: int = 0
    save_to: str = ""


Dial = Callable[[Caller, Host], Awaitable[Streams]]
Program = Callable[[Caller, list[str]], Awaitable[Reply]]
"""A `MoorageError` from one becomes its standard error, and exit code 1, or 2 for wrong usage."""


async def answer(
    program: Program,
    caller: Caller,
    count: int,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> bytes:
    try:
        if count > _MOST_ARGUMENTS:
            raise UsageError(f"There are over {_MOST_ARGUMENTS:,} arguments.")
        arguments = [os.fsdecode((await reader.readuntil(b"\0"))[:-1]) for _ in range(count)]
        reading = replace(caller, read_input=partial(_read_input, reader, writer))
        reply = await program(reading, arguments)
    except MoorageError as error:
        reply = Reply(stderr=f"{error}\n", code=2 if isinstance(error, UsageError) else 1)
    return encoded(reply)


def encoded(reply: Reply) -> bytes:
    problem = valid_text(reply.stderr).replace("\0", "").encode()
    return b"%d\0%s\0%s\0%s" % (reply.code, problem, os.fsencode(reply.save_to), reply.stdout)


async def _read_input(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bytes:
    writer.write(b"input\0")
    data, most = bytearray(), _LARGEST_INPUT + len(_END_OF_INPUT)
    while not data.endswith(_END_OF_INPUT) and len(data) <= most + 1:
        if not (piece := await reader.read(1 << 16)):
            raise EOFError
        data += piece
    if len(data) > most:
        raise UsageError(f"Standard input has over {_LARGEST_INPUT:,} bytes.")
    return bytes(data).removesuffix(_END_OF_INPUT)
