"""Discovery, the handshake, framing and sequences."""

import fcntl

from moorage.conformance import Cases, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.live.driver import FLAWED, Live, new_run
from moorage.conformance.refine.wire import valid
from moorage.protocols.refine import messages as m
from moorage.protocols.refine.discovery import LOCK_NAME

cases = Cases[Live]("8 Handshake")

_NEWER = {"major": 2, "minor": 7}
_OPEN = s.body("openDocument", snapshot=s.snapshot("r1", FLAWED))
_CLOSE = s.payload(s.command(s.body("closeDocument")))
# By a case's name, or else by its section.
_FATAL_COVERS = {
    "null": "F23",
    "null-member": "F23",
    "duplicate-member": "F20",
    "duplicate-escaped-member": "F20",
    "lone-surrogate": "F24",
    "lone-low-surrogate-in-name": "F24",
    "unknown-command": "F22",
    "event-from-client": "F55",
    "4 Framing": "F14 F17",
    "5 Portable JSON": "F25",
    "10 Sequencing": "F54 F57 F91",
    "11 Documents": "F22 F70",
}


@cases.add(
    "endpoint.private",
    "Every part of the endpoint is private.",
    covers="F3 F5 F6",
    section="3 Discovery",
)
async def is_private(server: Live, probe: Probe) -> None:
    server.descriptor()


@cases.add("endpoint.locked", "The owner's lock is held.", covers="F4", section="3 Discovery")
async def is_locked(server: Live, probe: Probe) -> None:
    server.descriptor()
    with (
        server.path.with_name(LOCK_NAME).open() as lock,
        probe.raises(BlockingIOError, "a held lock"),
    ):
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)


@cases.add("hello.welcomed", "A new run is welcomed, and is not resumed.", covers="F27 F44 F46")
async def is_welcomed(server: Live, probe: Probe) -> None:
    probe.equal((await server.connect()).welcome.run_resumed, False, "runResumed")


@cases.add(
    "hello.unknown-ignored",
    "Unknown offers and members are ignored.",
    covers="F21 F52",
    section="9 Capabilities",
)
async def ignores_unknown(server: Live, probe: Probe) -> None:
    await server.connect(capabilities=["org.example.unknown.v1"], later={"a": [1, "null"]})


def _silence(name: str, first: s.Json | bytes) -> None:
    @cases.add(
        f"hello.silent.{name}",
        f"It closes without a word on: {name.replace('-', ' ')}.",
        covers="F8 F45" if "token" in name else "F16",
    )
    async def closes_silently(server: Live, probe: Probe) -> None:
        wire = await server.dial()
        wire.send(first)
        await wire.closes("a close without a word")


_silence("wrong-token", s.hello(launchToken="0" * 64))
_silence("no-token", {key: value for key, value in s.hello().items() if key != "launchToken"})
_silence("wrong-token-and-version", s.hello(launchToken="0" * 64, protocol=_NEWER))
_silence("duplicate-member", s.payload(s.hello())[:-1] + b',"runId":"x"}')
_silence("command-first", _CLOSE)
_silence("not-json", b"hello")
_silence("wrong-token-and-identity", s.hello(launchToken="0" * 64, client={}))
_silence("token-as-list", s.hello(launchToken=[s.TOKEN]))
_silence("longer-token", s.hello(launchToken=f"{s.TOKEN}0"))
_silence("other-type", s.hello(type="welcome"))
_silence("array-root", b"[" + s.payload(s.hello()) + b"]")
_silence("null-member", s.hello(later=None))


@cases.add(
    "hello.silent.bad-length",
    "It closes without a word on an empty or oversized frame.",
    covers="F14 F16",
)
async def closes_on_bad_length(server: Live, probe: Probe) -> None:
    for length in (0, 8_388_609, 2**32 - 1):
        wire = await server.dial()
        wire.write(length.to_bytes(4))
        await wire.closes("a close without a word")


@cases.add(
    "hello.silent.near-token",
    "It closes without a word on a token that is nearly right.",
    covers="F8",
)
async def closes_on_near_token(server: Live, probe: Probe) -> None:
    token = server.descriptor().launch_token
    for near in {token[:-1], token[:-1] + "01"[token[-1] == "0"], token.lower(), ""} - {token}:
        wire = await server.dial()
        wire.send(s.hello(launchToken=near))
        await wire.closes("a close without a word")


@cases.add(
    "hello.deadline", "A connection with no hello is closed.", covers="F51", level="optional"
)
async def has_a_deadline(server: Live, probe: Probe) -> None:
    await (await server.dial()).closes()


async def _is_rejected(server: Live, probe: Probe, hello: s.Json, expected: m.Rejected) -> None:
    wire = await server.dial()
    wire.send(hello)
    answer = await wire.read("a rejection")
    probe.equal(repr(valid(answer)), repr(expected), "the answer")
    extra = answer.keys() - {"type", "reason", "recovery", "protocol", "receivedProtocol"}
    probe.expect(not extra, "no other member in a rejection", sorted(extra))
    await wire.closes()


@cases.add(
    "hello.other-version",
    "Another version is rejected, and both are named.",
    covers="F1 F26 F47 F50",
)
async def rejects_version(server: Live, probe: Probe) -> None:
    for version in (
        m.Version(2, 7),
        m.Version(1, 1),
        m.Version(0, 0),
        m.Version(2, 0),
        m.Version(65535, 65535),
    ):
        hello = s.hello(new_run(), protocol={"major": version.major, "minor": version.minor})
        expected = m.Rejected("incompatibleProtocol", "none", m.VERSION, version)
        await _is_rejected(server, probe, hello, expected)


@cases.add("hello.invalid-client", "An invalid identity is rejected.", covers="F48 F50")
async def rejects_identity(server: Live, probe: Probe) -> None:
    hello = s.hello(new_run(), client={"id": "has a space", "version": "1", "host": "kit"})
    await _is_rejected(server, probe, hello, m.Rejected("invalidClient", "none", m.VERSION))


@cases.add("hello.run-is-bound", "Another identity cannot resume a run.", covers="F49")
async def binds_runs(server: Live, probe: Probe) -> None:
    for change in (
        {"hostCapabilities": {"interceptableSuggestionActionKeys": ["tab"]}},
        {"client": s.hello()["client"] | {"id": "org.moorage.other"}},
    ):
        talk = await server.opened()
        await talk.wire.stream.aclose()
        _, answer = await server.answer(s.hello(talk.run_id, **change))
        is_lost = isinstance(answer, m.Welcome) and not answer.run_resumed
        is_refused = answer == m.Rejected("runUnavailable", "newRun", m.VERSION)
        probe.expect(is_lost or is_refused, "runUnavailable with newRun", repr(answer))


@cases.add("framing.split", "A frame may come in any pieces.", covers="F15", section="4 Framing")
async def buffers(server: Live, probe: Probe) -> None:
    talk = await server.connect()
    await talk.wire.trickle(talk.wire.frame(talk.envelope(_OPEN)))
    await talk.gets(m.DocumentAccepted("r1"))


@cases.add("framing.merged", "One read may hold several frames.", covers="F15", section="4 Framing")
async def reads_on(server: Live, probe: Probe) -> None:
    talk = await server.connect()
    talk.texts = {"r1": (FLAWED,), "r2": ("Two.",)}
    bodies = (_OPEN, s.body("replaceDocument", snapshot=s.snapshot("r2", "Two.")))
    talk.wire.write(b"".join(talk.wire.frame(talk.envelope(each)) for each in bodies))
    while await talk.expect(m.DocumentAccepted) != m.DocumentAccepted("r2"):
        pass


def _fatal(name: str, section: str, data: bytes, *codes: str) -> None:
    @cases.add(
        f"fatal.{name}",
        f"The connection ends on: {name.replace('-', ' ')}.",
        covers=_FATAL_COVERS.get(name, _FATAL_COVERS[section]),
        section=section,
    )
    async def ends(server: Live, probe: Probe) -> None:
        talk = await server.connect()
        # If the first is let through, the second is answered, so nothing has to time out.
        talk.wire.write(data + talk.wire.frame(s.command(_OPEN, 2)))
        await talk.ends_with(*codes or ["malformedMessage"])


def _beside(member: bytes) -> bytes:
    return s.framed(_CLOSE[:-1] + b',"later":' + member + b"}")


def _command(content: s.Json, sequence: int = 1) -> bytes:
    return s.framed(s.payload(s.command(content, sequence)))


_fatal("empty-frame", "4 Framing", bytes(4))
_fatal("oversized-frame", "4 Framing", (8_388_609).to_bytes(4), "malformedMessage", "resourceLimit")
_fatal("invalid-utf8", "4 Framing", _beside(b'"\xff"'))
_fatal("encoded-surrogate", "4 Framing", _beside(b'"\xed\xa0\x80"'))
_fatal("trailing-text", "4 Framing", s.framed(_CLOSE + b"x"))
_fatal("not-a-number", "4 Framing", _beside(b"NaN"))
_fatal("raw-control-character", "4 Framing", _beside(b'"a\nb"'))
_fatal("event-from-client", "10 Sequencing", s.framed(_CLOSE.replace(b'"command"', b'"event"', 1)))
_fatal("array-root", "4 Framing", s.framed(b"[]"))
for _name, _member in {
    "null": b"[null]",
    "duplicate-member": b'{"a":1,"a":1}',
    "negative-zero": b"-0",
    "fraction": b"1.0",
    "exponent": b"1e2",
    "negative-number": b"-1",
    "twenty-digits": b"1" * 20,
    "null-member": b"null",
    "duplicate-escaped-member": b'[{"a":1,"\\u0061":1}]',
    "lone-low-surrogate-in-name": b'{"\\ude00":1}',
    "unsafe-integer": b"9007199254740992",
    "lone-surrogate": b'"\\ud800"',
}.items():
    _fatal(_name, "5 Portable JSON", _beside(_member))
_fatal("unknown-command", "5 Portable JSON", _command(s.body("dance")))
_fatal(
    "unknown-syntax",
    "11 Documents",
    _command(s.body("openDocument", snapshot=s.snapshot("r0", "x", syntax="rst"))),
)
_fatal("sequence-gap", "10 Sequencing", _command(_OPEN, 2), "invalidSequence")
_fatal("sequence-zero", "10 Sequencing", _command(_OPEN, 0), "invalidSequence")
_fatal(
    "sequence-past-32-bits",
    "10 Sequencing",
    _command(_OPEN, 2**32 + 1),
    "invalidSequence",
    "malformedMessage",
)
_fatal("sequence-last", "10 Sequencing", _command(_OPEN, m.LAST_SEQUENCE), "invalidSequence")
_fatal("sequence-repeated", "10 Sequencing", s.framed(_CLOSE) * 2, "invalidSequence")


@cases.add(
    "sequence.restarts",
    "Both sequences restart on a new connection.",
    covers="F86",
    section="14 Reconnect",
)
async def restarts(server: Live, probe: Probe) -> None:
    await (await server.resumed(await server.opened())).open("r2", "Again.")
