"""Programs that run in the sandbox as a shim, and are answered outside it.

The shim sends `CALL token name count`, a line feed, and each argument with a NUL after it. The
reply is the exit code and the standard error, each with a NUL after it, then the standard output.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from msgspec import Struct

from moorage.core.errors import MoorageError, UsageError
from moorage.core.results import Mode
from moorage.core.text import valid_text
from moorage.runtime.questions import Questions

# Bash opens the socket itself, so the shim needs no interpreter to start and no other tool.
SHIM = b"""exec 3<>"/dev/tcp/127.0.0.1/${MOORAGE_GATEWAY%:*}" || exit 125
printf 'CALL %s %s %s\\n' "${MOORAGE_GATEWAY#*:}" "${0##*/}" $# >&3
(($#)) && printf '%s\\0' "$@" >&3
IFS= read -rd '' -u3 code && IFS= read -rd '' -u3 problem || exit 125
printf %s "$problem" >&2
cat <&3
exit "$code"
"""
_MOST_ARGUMENTS = 1000
_MOST_NOTES = 10


@dataclass
class Caller:
    """One running command. A background job has no `questions`, since it has no turn to wait in."""

    session: str
    mode: Mode
    questions: Questions | None = None
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Tell the model something, with the command's result."""
        if text not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(text)


class Reply(Struct, frozen=True):
    stdout: bytes = b""
    stderr: str = ""
    code: int = 0


Program = Callable[[Caller, list[str]], Awaitable[Reply]]
"""A `MoorageError` from one becomes its standard error, and exit code 1, or 2 for wrong usage."""


async def answer(
    program: Program, caller: Caller, count: int, reader: asyncio.StreamReader
) -> bytes:
    try:
        if count > _MOST_ARGUMENTS:
            raise UsageError(f"There are over {_MOST_ARGUMENTS:,} arguments.")
        arguments = [os.fsdecode((await reader.readuntil(b"\0"))[:-1]) for _ in range(count)]
        reply = await program(caller, arguments)
    except MoorageError as error:
        reply = Reply(stderr=f"{error}\n", code=2 if isinstance(error, UsageError) else 1)
    return encoded(reply)


def encoded(reply: Reply) -> bytes:
    problem = valid_text(reply.stderr).replace("\0", "").encode()
    return b"%d\0%s\0%s" % (reply.code, problem, reply.stdout)
