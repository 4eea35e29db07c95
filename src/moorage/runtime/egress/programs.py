"""Programs that run in the sandbox as a shim, and are answered outside it.

The shim sends `CALL token name count`, a line feed, and each argument with a NUL after it. The
reply is the exit code, the standard error and a file's name, each with a NUL after it, then the
standard output, which goes to that file if one is named.

Before the reply, a program may ask the shim to do something, with a word and its fields in the
same form: `input`, `read PATH`, `write PATH SIZE`, `remove PATH` or `move FROM TO`. So files are
touched only inside the sandbox. The shim answers with any data and a mark, since bash cannot close
half a socket, and then with its exit status.
"""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from msgspec import Struct

from moorage.core.effects import Step
from moorage.core.errors import MoorageError, UsageError
from moorage.core.hosts import Host
from moorage.core.model import Image
from moorage.core.results import Mode
from moorage.core.sandbox import NetworkedSandbox
from moorage.core.scope import WHOLE, Scope
from moorage.core.store import BlobBatch
from moorage.core.text import inert_line, valid_text
from moorage.runtime.egress.streams import Streams
from moorage.runtime.policy.live_approvals import Questions

# Bash opens the socket itself, so the shim needs no interpreter to start and no other tool.
SHIM = rb"""exec 3<>"/dev/tcp/127.0.0.1/${MOORAGE_GATEWAY%:*}" || exit 125
printf 'CALL %s %s %s\n' "${MOORAGE_GATEWAY#*:}" "${0##*/}" $# >&3
(($#)) && printf '%s\0' "$@" >&3
field() { IFS= read -rd '' -u3 "$1" || exit 125; }
parent() { [[ ${1%/*} == "$1" || -d ${1%/*}/ ]] || mkdir -p -- "${1%/*}"; }
while field code; do
  case $code in
    input) head -c 8000001 >&3 ;;
    read) field path; [[ -f $path ]] && head -c 8000001 <"$path" >&3 ;;
    write) field path; field size
      head -c "$size" <&3 | { parent "$path" && cat >"$path" || { cat >/dev/null; false; }; } ;;
    remove) field path; rm -- "$path" ;;
    move) field path; field to; parent "$to" && mv -- "$path" "$to" ;;
    *) break ;;
  esac
  printf '\0\0end %s\0%03d' "${MOORAGE_GATEWAY#*:}" $? >&3
done
field problem; field file
printf %s "$problem" >&2
if [[ $file ]]; then { cat <&3; } >"$file" && exit "$code"; code=73; fi
cat <&3
exit "$code"
"""
_MOST_ARGUMENTS = 1000
_MOST_NOTES = 10
_LARGEST_INPUT = 8_000_000


GoBack = Callable[[BlobBatch], Awaitable[list[Step]]]
"""Works out the steps of a revert, with any merged content going to the batch."""


class Shim:
    """The end of one call that is inside the sandbox, with its standard input and its files."""

    def __init__(self, streams: Streams, token: str) -> None:
        self._reader, self._writer = streams
        # No file holds this by chance, since it has the command's own token.
        self._mark = f"\0\0end {token}\0".encode()

    async def read_input(self) -> bytes:
        return (await self._ask("Standard input", "input"))[0]

    async def read(self, path: str) -> bytes | None:
        """`None` unless it is a regular file that the command can read."""
        data, has_worked = await self._ask(inert_line(path), "read", path)
        return data if has_worked else None

    async def write(self, path: str, data: bytes) -> None:
        await self._change("write", path, str(len(data)), data=data)

    async def remove(self, path: str) -> None:
        await self._change("remove", path)

    async def move(self, path: str, target: str) -> None:
        await self._change("move", path, target)

    async def _change(self, verb: str, path: str, *fields: str, data: bytes = b"") -> None:
        if not (await self._ask("", verb, path, *fields, data=data))[1]:
            raise MoorageError(f"Could not {verb} {inert_line(path)}.")

    async def _ask(self, subject: str, *fields: str, data: bytes = b"") -> tuple[bytes, bool]:
        if any("\0" in each for each in fields):
            raise UsageError("A path cannot hold a NUL character.")
        self._writer.write(b"".join(os.fsencode(each) + b"\0" for each in fields) + data)
        given, ending = bytearray(), len(self._mark) + 3
        while given[-ending:-3] != self._mark and len(given) <= _LARGEST_INPUT + ending + 1:
            if not (piece := await self._reader.read(1 << 16)):
                raise EOFError
            given += piece
        if len(given) > _LARGEST_INPUT + ending:
            raise UsageError(f"{subject} has over {_LARGEST_INPUT:,} bytes.")
        return bytes(given[:-ending]), given.endswith(b"000")


@dataclass
class Caller:
    """One running command. A background job has no `questions`, since it has no turn to wait in."""

    session: str
    mode: Mode
    questions: Questions | None = None
    notes: list[str] = field(default_factory=list)
    scope: Scope = WHOLE
    images: list[Image] = field(default_factory=list)
    """What the model is shown with the command's result."""
    shim: Shim | None = None
    """Of the program that is being answered."""
    has_called_out: bool = False
    """Whether it has used the gateway, and so may have had effects outside its view."""
    reverts: list[GoBack] = field(default_factory=list)
    """What it has asked to have reverted once it ends. Only the last counts."""
    hosts: tuple[str, ...] = ()
    """A wrapped program may reach these too. It also has `programs` and an `api` of its own."""
    programs: Mapping[str, "Program"] = field(default_factory=dict)
    api: Callable[[bytes, Streams], Awaitable[None]] | None = None
    sandbox: NetworkedSandbox | None = None
    """Its sandbox, if that offers more of a network than the proxy."""

    @property
    def files(self) -> Shim:
        assert self.shim is not None
        return self.shim

    async def read_input(self) -> bytes:
        """The standard input of the program that is being answered. Read it at most once."""
        return await self.shim.read_input() if self.shim else b""

    def note(self, text: str) -> None:
        """Tell the model something, with the command's result."""
        if text not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(text)


class Reply(Struct, frozen=True):
    stdout: bytes = b""
    stderr: str = ""
    code: int = 0
    save_to: str = ""


Way = Literal["tunnel", "http", "plain"]
"""How a connection came: as the proxy's CONNECT, as a request to the proxy, or diverted."""


class Connection(NamedTuple):
    """With `proxy_headers`, it leads to the user's proxy, which needs them with each request."""

    streams: Streams
    proxy_headers: list[tuple[bytes, bytes]] | None = None


Dial = Callable[[Caller, Host, Way], Awaitable[Connection]]
Program = Callable[[Caller, list[str]], Awaitable[Reply]]
"""A `MoorageError` from one becomes its standard error, and exit code 1, or 2 for wrong usage."""


async def answer(
    program: Program,
    caller: Caller,
    count: int,
    streams: Streams,
    token: str,
) -> bytes:
    reader, _ = streams
    try:
        if count > _MOST_ARGUMENTS:
            raise UsageError(f"There are over {_MOST_ARGUMENTS:,} arguments.")
        arguments = [os.fsdecode((await reader.readuntil(b"\0"))[:-1]) for _ in range(count)]
        reply = await program(replace(caller, shim=Shim(streams, token)), arguments)
    except MoorageError as error:
        reply = Reply(stderr=f"{error}\n", code=2 if isinstance(error, UsageError) else 1)
    return encoded(reply)


def encoded(reply: Reply) -> bytes:
    problem = valid_text(reply.stderr).replace("\0", "").encode()
    return b"%d\0%s\0%s\0%s" % (reply.code, problem, os.fsencode(reply.save_to), reply.stdout)
