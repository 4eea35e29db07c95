"""Discovery, the handshake, framing and sequences."""

import fcntl

from moorage.conformance import Cases, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.live.driver import FLAWED, Live, new_run
from moorage.protocols.refine import messages as m
from moorage.protocols.refine.discovery import LOCK_NAME

cases = Cases[Live]("8 Handshake")

_NEWER = {"major": 2, "minor": 7}
_OPEN = s.body("openDocument", snapshot=s.snapshot("r1", FLAWED))
_CLOSE = s.payload(s.command(s.body("closeDocument")))


@cases.add("endpoint.private", "Every part of the endpoint is private.", section="3 Discovery")
async def is_private(server: Live, probe: Probe) -> None:
    server.descriptor()


@cases.add("endpoint.locked", "The owner's lock is held.", section="3 Discovery")
async def is_locked(server: Live, probe: Probe) -> None:
    server.descriptor()
    with (
        server.path.with_name(LOCK_NAME).open() as lock,
        probe.raises(BlockingIOError, "a held lock"),
    ):
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)


@cases.add("hello.welcomed", "A new run is welcomed, and is not resumed.")
async def is_welcomed(server: Live, probe: Probe) -> None:
    probe.equal((await server.connect()).welcome.run_resumed, False, "runResumed")


@cases.add(
    "hello.unknown-ignored", "Unknown offers and members are ignored.", section="9 Capabilities"
)
async def ignores_unknown(server: Live, probe: Probe) -> None:
    await server.connect(capabilities=["org.example.unknown.v1"], later={"a": [1, "null"]})


def _silence(name: str, first: s.Json | bytes) -> None:
    @cases.add(f"hello.silent.{name}", f"It closes without a word on: {name.replace('-', ' ')}.")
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


@cases.add("hello.deadline", "A connection with no hello is closed.", level="optional")
async def has_a_deadline(server: Live, probe: Probe) -> None:
    await (await server.dial()).closes()


async def _is_rejected(server: Live, probe: Probe, hello: s.Json, expected: m.Rejected) -> None:
    wire, answer = await server.answer(hello)
    probe.equal(repr(answer), repr(expected), "the answer")
    await wire.closes()


@cases.add("hello.other-version", "Another version is rejected, and both are named.")
async def rejects_version(server: Live, probe: Probe) -> None:
    for version in (m.Version(2, 7), m.Version(1, 1)):
        hello = s.hello(new_run(), protocol={"major": version.major, "minor": version.minor})
        expected = m.Rejected("incompatibleProtocol", "none", m.VERSION, version)
        await _is_rejected(server, probe, hello, expected)


@cases.add("hello.invalid-client", "An invalid identity is rejected.")
async def rejects_identity(server: Live, probe: Probe) -> None:
    hello = s.hello(new_run(), client={"id": "has a space", "version": "1", "host": "kit"})
    await _is_rejected(server, probe, hello, m.Rejected("invalidClient", "none", m.VERSION))


@cases.add("hello.run-is-bound", "Another identity cannot resume a run.")
async def binds_runs(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    await talk.wire.stream.aclose()
    keys = {"interceptableSuggestionActionKeys": ["tab"]}
    _, answer = await server.answer(s.hello(talk.run_id, hostCapabilities=keys))
    is_lost = isinstance(answer, m.Welcome) and not answer.run_resumed
    is_refused = answer == m.Rejected("runUnavailable", "newRun", m.VERSION)
    probe.expect(is_lost or is_refused, "runUnavailable with newRun", repr(answer))


@cases.add("framing.split", "A frame may come in any pieces.", section="4 Framing")
async def buffers(server: Live, probe: Probe) -> None:
    talk = await server.connect()
    await talk.wire.trickle(talk.wire.frame(talk.envelope(_OPEN)))
    await talk.gets(m.DocumentAccepted("r1"))


@cases.add("framing.merged", "One read may hold several frames.", section="4 Framing")
async def reads_on(server: Live, probe: Probe) -> None:
    talk = await server.connect()
    talk.texts = {"r1": (FLAWED,), "r2": ("Two.",)}
    bodies = (_OPEN, s.body("replaceDocument", snapshot=s.snapshot("r2", "Two.")))
    talk.wire.write(b"".join(talk.wire.frame(talk.envelope(each)) for each in bodies))
    while await talk.expect(m.DocumentAccepted) != m.DocumentAccepted("r2"):
        pass


def _fatal(name: str, section: str, data: bytes, *codes: str) -> None:
    @cases.add(
        f"fatal.{name}", f"The connection ends on: {name.replace('-', ' ')}.", section=section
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
_fatal("array-root", "4 Framing", s.framed(b"[]"))
for _name, _member in {
    "null": b"[null]",
    "duplicate-member": b'{"a":1,"a":1}',
    "negative-zero": b"-0",
    "fraction": b"1.0",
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
_fatal("sequence-last", "10 Sequencing", _command(_OPEN, m.LAST_SEQUENCE), "invalidSequence")
_fatal("sequence-repeated", "10 Sequencing", s.framed(_CLOSE) * 2, "invalidSequence")


@cases.add(
    "sequence.restarts", "Both sequences restart on a new connection.", section="14 Reconnect"
)
async def restarts(server: Live, probe: Probe) -> None:
    await (await server.resumed(await server.opened())).open("r2", "Again.")
