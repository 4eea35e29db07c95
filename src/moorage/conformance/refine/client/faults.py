"""Faulty clients: a sound one behind a relay, in a careless editor, or no client at all."""

import asyncio
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from moorage.conformance import Fault, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client.adapters import Adapter, Ask, CommandAdapter
from moorage.conformance.refine.client.own_adapter import Editor, OwnAdapter
from moorage.conformance.refine.client.twins import ACCEPTED
from moorage.conformance.refine.package.scenario import runnable_scenario
from moorage.conformance.refine.relay import Leg, Tap, inner, relayed, tapping
from moorage.conformance.refine.wire import Wire
from moorage.protocols.refine import Change, ProtocolError
from moorage.protocols.refine.messages import decode


class Tapped(OwnAdapter):
    def __init__(self, tap: type[Tap]) -> None:
        super().__init__()
        self._tap = tap

    async def play(self, probe: Probe, descriptor: Path, scenario: str, root: Path) -> None:
        async with relayed(descriptor, self._tap) as near:
            await super().play(probe, near, scenario, root)

    async def drive(self, probe: Probe) -> Ask:
        sound = await super().drive(probe)

        async def ask(request: s.Json) -> s.Json:
            if request["op"] == "open":
                relay = relayed(Path(request["descriptor"]), self._tap)
                request = request | {
                    "descriptor": str(await probe.cleanup.enter_async_context(relay))
                }
            return await sound(request)

        return ask


class _Unparsing(OwnAdapter):
    """It sends its lines of the script, and takes any bytes for the server's."""

    async def play(self, probe: Probe, descriptor: Path, scenario: str, root: Path) -> None:
        found = json.loads(descriptor.read_bytes())
        for connection in runnable_scenario(root, scenario).connections:
            streams = await asyncio.open_unix_connection(found["socketPath"])
            wire = Wire(streams, probe, found["launchToken"], found["serverEpoch"])
            for step in connection.steps:
                if step.direction == "client" and step.message:
                    wire.send(step.message)
                elif step.direction == "server":
                    with suppress(ProtocolError):
                        await wire.stream.read_payload()
            wire.stream.close()


class _Unfussy(OwnAdapter):
    """It goes ahead despite one flaw of the endpoint, as if that were mended."""

    def __init__(self, mend: Callable[[Path], object]) -> None:
        super().__init__()
        self._mend = mend

    async def play(self, probe: Probe, descriptor: Path, scenario: str, root: Path) -> None:
        self._mend(descriptor)
        await super().play(probe, descriptor, scenario, root)


class _Credulous(OwnAdapter):
    async def drive(self, probe: Probe) -> Ask:
        async def ask(request: s.Json) -> s.Json:
            return {"valid": True}

        return ask


class _NeedsWholeFrames(Tap):
    def on_read(self, leg: Leg, data: bytes) -> None:
        if leg is self.to_client and len(data) < 4 + int.from_bytes(data[:4].ljust(4, b"\1")):
            self.close()
        else:
            leg.carry(data)


class _OneFrameForEachRead(Tap):
    def on_read(self, leg: Leg, data: bytes) -> None:
        if leg is self.to_client and len(data) > 4 + int.from_bytes(data[:4]):
            self.close()
        else:
            leg.carry(data)


class _Closes(Tap):
    def on_read(self, leg: Leg, data: bytes) -> None:
        self.close()


def _sound_twin(is_welcome: bool, tap: Tap) -> s.Json:
    epoch = tap.endpoint.epoch
    return s.welcome() | {"serverEpoch": epoch} if is_welcome else ACCEPTED | {"epoch": epoch}


def _overlooking(is_overlooked: Callable[[ProtocolError], bool]) -> Adapter:
    """A client with checks switched off: for it, such a frame is as good as a valid one."""

    class Overlooks(Tap):
        def on_invalid(self, leg: Leg, error: ProtocolError, data: bytes) -> None:
            sound = _sound_twin(not leg.has_carried, self)
            leg.write(s.framed(s.payload(sound)) if is_overlooked(error) else data)

        @staticmethod
        def from_server(message: s.Json, tap: Tap) -> list[s.Json] | None:
            try:
                decode(message)
            except ProtocolError as error:
                if is_overlooked(error):
                    return [_sound_twin(message.get("type") != "event", tap)]
            return None

    return Tapped(Overlooks)


def _ignoring(member: str, right: Callable[[Tap], object]) -> Adapter:
    def mend(message: s.Json, tap: Tap) -> None:
        if member in message:
            message[member] = right(tap)

    return Tapped(tapping(server=mend))


def _asking_anything(message: s.Json, tap: Tap) -> None:
    if event := inner(message, "applyRequested"):
        for edit in event["request"]["edits"]:
            edit["expectedText"] = "teh"


def _note_revision(message: s.Json, tap: Tap) -> None:
    if command := inner(message, "replaceDocument"):
        tap.memory["revision"] = command["snapshot"]["revision"]


def _use_newest_revision(message: s.Json, tap: Tap) -> None:
    if (event := inner(message, "applyRequested")) and "revision" in tap.memory:
        event["request"]["expectedRevision"] = tap.memory["revision"]


def _count_code_points(message: s.Json, tap: Tap) -> None:
    if event := inner(message, "applyRequested"):
        for edit in event["request"]["edits"]:
            edit["range"]["location"] += 1


def _forget_transactions(message: s.Json, tap: Tap) -> None:
    if event := inner(message, "applyRequested"):
        event["transactionId"] += "-again" if tap.memory.get("seen") else ""
        tap.memory["seen"] = True


def _claim_resumed(resumed: bool) -> Adapter:
    return _ignoring("runResumed", lambda _: resumed)


def _drop_attention(message: s.Json, tap: Tap) -> list[s.Json] | None:
    return [] if inner(message, "updateAttention") else None


def _name_revisions_by_text(message: s.Json, tap: Tap) -> None:
    if command := inner(message, "replaceDocument") or inner(message, "openDocument"):
        command["snapshot"]["revision"] = str(hash(command["snapshot"]["sources"][0]["text"]))


def _append_explanations(message: s.Json, tap: Tap) -> None:
    if (event := inner(message, "explanationReplaced")) and "text" in event["update"]:
        event["update"]["text"] = tap.memory["said"] = (
            tap.memory.get("said", "") + event["update"]["text"]
        )


def _close_on_fault(message: s.Json, tap: Tap) -> None:
    if inner(message, "fault"):
        tap.close()


class _Piecemeal(Editor):
    async def apply(self, change: Change) -> None:
        self.mutations += len(change.edits) - 1
        await super().apply(change)


def _program(code: str) -> Adapter:
    return CommandAdapter([sys.executable, "-IS", "-c", code])


def _fault(
    name: str, client: Adapter, breaks: str, case: str, timeout: float | None = None
) -> Fault[Adapter]:
    return Fault(f"client-{name}", client, breaks=breaks, caught_by=(case,), timeout=timeout)


def _lenient(name: str, sign: str, case: str) -> Fault[Adapter]:
    client = _overlooking(lambda error: sign == error.reason or sign in error.cause)
    return _fault(f"allows-{name}", client, f"A frame is refused for: {name}.", f"refuses.{case}")


_BASE = "scenario.base-handshake"
_ECHO = """print('{"status":"ok","scenario":"base-handshake"}')"""
_FLOOD = "import sys\nwhile True: sys.stderr.write('x' * 65536)"

FAULTS = [
    _fault("silent", _program("import time; time.sleep(60)"), "It says hello.", _BASE, 1),
    _fault("always-close", Tapped(_Closes), "It stays connected.", _BASE),
    _fault("accept-everything", _Credulous(), "Its decoder refuses something.", "vectors.kit"),
    _fault("exits-early", _program("raise SystemExit(3)"), "It runs to the end.", _BASE),
    _fault("floods", _program(_FLOOD), "Its diagnostics are bounded.", _BASE),
    _fault("only-echoes", _program(_ECHO), "It connects.", _BASE),
    _fault("parses-nothing", _Unparsing(), "It parses events.", "reads.events"),
    _fault("refuses-unread", _Unparsing(), "It closes for a reason.", "reads.before-refusing"),
    _fault("needs-whole-frames", Tapped(_NeedsWholeFrames), "It buffers.", "frames.split"),
    _fault("one-frame-a-read", Tapped(_OneFrameForEachRead), "It reads on.", "frames.merged"),
    _lenient("invalid-utf8", "invalid-utf8", "invalid-utf8"),
    _lenient("negative-numbers", "negative-number-token", "negative-zero"),
    _lenient("fractions", "non-integer-number-token", "fraction"),
    _lenient("unsafe-integers", "unsafe-number-token", "unsafe-integer"),
    _lenient("lone-surrogates", "unpaired-surrogate", "lone-high-surrogate"),
    _lenient("oversized-frames", "frame-too-large", "oversized-frame"),
    _lenient("progress-past-total", "progress-order", "progress-past-total"),
    _lenient("unordered-edits", "do not descend", "ascending-edits"),
    _lenient("unoffered-capabilities", "unpublished-capability", "welcome-unoffered-capability"),
    _lenient("any-identifier", "causeCommandId", "long-identifier"),
    _lenient("any-appearance", "appearance", "members.complete"),
    _lenient("any-explanation", "update", "members.started"),
    _fault(
        "ignores-sequence", _ignoring("sequence", lambda _: 1), "No gaps.", "refuses.sequence-gap"
    ),
    _fault(
        "ignores-welcome-epoch",
        _ignoring("serverEpoch", lambda tap: tap.endpoint.epoch),
        "The welcome's epoch is the descriptor's.",
        "refuses.welcome-other-epoch",
    ),
    _fault(
        "ignores-folder-mode",
        _Unfussy(lambda path: path.parent.chmod(0o700)),
        "The folder is private.",
        "discovery.folder-mode",
    ),
    _fault(
        "ignores-lock",
        _Unfussy(lambda path: path.with_name("owner.lock").touch(0o600)),
        "The lock exists.",
        "discovery.lock-missing",
    ),
    _fault("applies-piecemeal", OwnAdapter(_Piecemeal), "Apply is atomic.", "apply.whole"),
    _fault(
        "counts-code-points", Tapped(tapping(server=_count_code_points)), "UTF-16.", "apply.whole"
    ),
    _fault(
        "ignores-expected-text",
        Tapped(tapping(server=_asking_anything)),
        "Expected text is compared.",
        "apply.mismatch",
    ),
    _fault(
        "ignores-revision",
        Tapped(tapping(client=_note_revision, server=_use_newest_revision)),
        "The revision is compared.",
        "apply.stale",
    ),
    _fault(
        "forgets-transactions",
        Tapped(tapping(server=_forget_transactions)),
        "Transactions are deduplicated.",
        "apply.once",
    ),
    _fault(
        "appends-explanations",
        Tapped(tapping(server=_append_explanations)),
        "An explanation replaces the last.",
        "action.explain",
    ),
    _fault("loses-receipts", _claim_resumed(False), "Receipts are restored.", "restore.resumed"),
    _fault("replays-receipts", _claim_resumed(True), "Lost receipts are dropped.", "restore.lost"),
    _fault(
        "forgets-attention",
        Tapped(tapping(client=_drop_attention)),
        "Attention is restored.",
        "restore.lost",
    ),
    _fault(
        "rebinds-revisions",
        Tapped(tapping(client=_name_revisions_by_text)),
        "A revision is never reused.",
        "restore.undo",
    ),
    _fault(
        "stops-on-any-fault",
        Tapped(tapping(server=_close_on_fault)),
        "Only `fatal` decides.",
        "scenario.nonfatal-fault",
    ),
]
