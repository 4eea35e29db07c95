"""Keeping a command's output in bounded memory, as text that is safe to pass on."""

import asyncio
import codecs
import re
from collections.abc import Callable
from functools import partial
from typing import IO

from msgspec.structs import replace

from moorage.core import events
from moorage.core.blobs import BlobWriter
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.events import CommandFinished
from moorage.core.results import Spill
from moorage.core.sandbox import Stream
from moorage.core.settings import Limits
from moorage.core.store import WorkspaceStore
from moorage.core.text import inert
from moorage.runtime.egress.programs import Caller, Reply

_LIVE_BYTES = 256 * 1024
_TAIL_BYTES = 2000
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
# Colours, cursor moves and titles say nothing to a reader, so they are dropped, not spelled out.
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)")


def plain_text(text: str) -> str:
    lines = _ESCAPES.sub("", text).split("\r\n")
    return "\r\n".join(inert(line.replace("\r", "\n")) for line in lines)


class Outputs:
    """Both streams of one command. `on_text`, if it is set, is given the start of each.

    After that, `on_tail` is now and then given a stream's end, and how many bytes lie between.
    """

    def __init__(self, limits: Limits, scratch: str) -> None:
        self.on_text: Callable[[Stream, str], None] | None = None
        self.on_tail: Callable[[Stream, str, int], None] | None = None
        self._tails_due: set[Stream] = set()
        self._tails_sent = 0
        self._stdout = Capture(partial(self._pass_on, "stdout"), limits, scratch)
        self._stderr = Capture(partial(self._pass_on, "stderr"), limits, scratch)

    def add(self, stream: Stream, data: bytes) -> None:
        (capture := self._stdout if stream == "stdout" else self._stderr).add(data)
        if self.on_tail and capture.is_past_live and stream not in self._tails_due:
            self._tails_due.add(stream)
            # Ever less often, so that an hour of output adds only about 1 MB to the log.
            delay = 0.5 + self._tails_sent / 60
            asyncio.get_running_loop().call_later(delay, self._send_tail, stream, capture)

    def added_to(self, finished: CommandFinished, blobs: BlobWriter) -> CommandFinished:
        stdout, stdout_spill = self._stdout.finish(blobs)
        stderr, stderr_spill = self._stderr.finish(blobs)
        return replace(
            finished,
            stdout=stdout,
            stderr=stderr,
            stdout_spill=stdout_spill,
            stderr_spill=stderr_spill,
        )

    def close(self) -> None:
        self._stdout.close()
        self._stderr.close()

    def _pass_on(self, stream: Stream, text: str) -> None:
        if self.on_text:
            self.on_text(stream, text)

    def _send_tail(self, stream: Stream, capture: "Capture") -> None:
        self._tails_due.remove(stream)
        self._tails_sent += 1
        if self.on_tail:
            self.on_tail(stream, *capture.live_tail())


class Capture:
    """One stream: its start and end in memory, and up to the spill limit in a temporary file."""

    def __init__(self, on_text: Callable[[str], None], limits: Limits, scratch: str) -> None:
        self._on_text = on_text
        self._limits = limits
        self._scratch = scratch
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._size = 0
        self._head = b""
        self._tail = b""
        self._spill: IO[bytes] | None = None
        self._kept = 0

    def add(self, data: bytes) -> None:
        limit = self._limits.output_bytes
        if self._size < _LIVE_BYTES:
            text = self._decoder.decode(data[: _LIVE_BYTES - self._size])
            self._on_text(plain_text(text))
        if self._size + len(data) > limit:
            self._keep(self._head + data if self._size <= limit else data)
        self._head += data[: limit - len(self._head)]
        self._tail = (self._tail + data[-limit:])[-limit:]
        self._size += len(data)

    @property
    def is_past_live(self) -> bool:
        return self._size > _LIVE_BYTES

    def live_tail(self) -> tuple[str, int]:
        unseen = self._size - _LIVE_BYTES
        tail = self._tail[-min(unseen, _TAIL_BYTES) :].lstrip(_CONTINUATION_BYTES)
        return plain_text(tail.decode(errors="replace")), unseen - len(tail)

    def finish(self, blobs: BlobWriter) -> tuple[str, Spill | None]:
        if self._size <= self._limits.output_bytes:
            text = plain_text(self._head.decode(errors="replace"))
            if text.encode() == self._head:
                return text, None
            return text, Spill(blobs.put(self._head), self._size, self._size)
        half = self._limits.output_bytes // 2
        # Cut between characters: leave out a partial one at the end, and at the start.
        head = codecs.utf_8_decode(self._head[:half], "replace", False)[0]
        tail = self._tail[len(self._tail) - half :].lstrip(_CONTINUATION_BYTES)
        gap = f"\n[{self._size - 2 * half:,} of {self._size:,} bytes left out]\n"
        text = plain_text(head) + gap + plain_text(tail.decode(errors="replace"))
        if self._spill is None:
            return text, None
        digest, kept = blobs.put_file(self._spill.fileno())
        return text, Spill(digest, self._size, kept)

    def close(self) -> None:
        if self._spill:
            self._spill.close()

    def _keep(self, data: bytes) -> None:
        if (room := self._limits.spill_bytes - self._kept) <= 0:
            return
        import tempfile

        try:
            if self._spill is None:
                self._spill = tempfile.TemporaryFile(buffering=0, dir=self._scratch)  # noqa: SIM115
            self._kept += self._spill.write(data[:room])
        except OSError:
            # A full disk ends the raw copy early. The start and the end are still in memory.
            self._kept = self._limits.spill_bytes


async def whole_output(store: WorkspaceStore, caller: Caller, arguments: list[str]) -> Reply:
    """The sandbox's `output` program, with which a model reads what a result left out."""
    match arguments:
        case [execution] | [execution, "stdout" | "stderr"] if not execution.startswith("-"):
            finished = await _find(store, caller.session, execution)
        case _:
            raise UsageError("Usage: output ID [stdout|stderr]")
    text, spill = (
        (finished.stderr, finished.stderr_spill)
        if arguments[1:] == ["stderr"]
        else (finished.stdout, finished.stdout_spill)
    )
    if spill is None:
        return Reply(text.encode())
    cut = f"Only the first {spill.kept:,} of {spill.size:,} bytes were kept.\n"
    return Reply(await store.read_blob(spill.digest), cut if spill.kept < spill.size else "")


async def _find(store: WorkspaceStore, session: str, execution: str) -> events.CommandFinished:
    after = 0
    while page := await store.read_events(
        session, after, limit=200, types=[events.CommandFinished.type]
    ):
        for event in page:
            if isinstance(event.data, events.CommandFinished) and event.data.execution == execution:
                return event.data
        after = page[-1].seq
    raise NotFoundError("This session has no command with that ID.")
