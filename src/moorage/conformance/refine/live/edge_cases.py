"""Values at each limit and just past it, and each member of each message."""

import json

from moorage.conformance import Cases, Level, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client.twins import KEYS, twins_of
from moorage.conformance.refine.live.driver import FLAWED, Live, new_run
from moorage.conformance.refine.wire import valid
from moorage.protocols.refine import messages as m

cases = Cases[Live]("6 Limits")

_FRAME, _SOURCE = 8_388_608, 1_048_576
_LONGEST_ID = "!" + "~" * 127
_BAD_IDS = ("", "a" * 129, "a b", "a\x7f", "a\n", "é")
_END = s.units(FLAWED)


def _replace(revision: str, *texts: str) -> s.Json:
    return s.body("replaceDocument", snapshot=s.snapshot(revision, *texts))


def _attention(*ranges: s.Json, source: str = "document", **more: int) -> s.Json:
    attention = {"sourceId": source, "visibleRanges": list(ranges), **more}
    return s.body("updateAttention", revision="r1", attention=attention)


def _check(**intent: object) -> s.Json:
    return s.body("requestCheck", revision="r1", intent=intent)


def _selection(location: int, length: int, source: str = "document") -> s.Json:
    return {"sourceId": source, "range": s.span(location, length)}


@cases.add(
    "framing.sizes", "A frame of any length up to 8,388,608 bytes is accepted.", covers="F13"
)
async def takes_any_frame(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    for size in (255, 256, 2**16 - 1, 2**16, 2**20 + 1, 2**22 + 1, _FRAME - 1, _FRAME):
        talk.texts[revision := f"r{size}"] = ("",)
        talk.wire.send(s.payload(talk.envelope(_replace(revision, ""))).ljust(size))
        await talk.gets(m.DocumentAccepted(revision))


@cases.add(
    "framing.many", "Hundreds of frames in one write are all read, in order.", covers="F15 F54"
)
async def takes_many_frames(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    talk.texts |= {f"n{number}": (f"Text {number}.",) for number in range(300)}
    bodies = [_replace(f"n{number}", f"Text {number}.") for number in range(300)]
    talk.wire.write(b"".join(talk.wire.frame(talk.envelope(each)) for each in bodies))
    while await talk.expect(m.DocumentAccepted) != m.DocumentAccepted("n299"):
        pass


@cases.add(
    "sequence.wide",
    "The commands' sequence goes past 16 bits.",
    covers="F26 F54",
    alone=True,
    timeout=120,
)
async def counts_far(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    advice = s.payload(_attention())
    form = b'{"type":"command","sequence":%d,"id":"c%d","command":%s}'
    talk.wire.write(b"".join(s.framed(form % (n, n, advice)) for n in range(2, 2**16 + 2)))
    talk.sent = 2**16 + 1
    await talk.open("r2", "Far.", how="replaceDocument")


@cases.add("framing.truncated", "A frame that is cut short is not acted on.", covers="F14")
async def ignores_truncated(server: Live, probe: Probe) -> None:
    talk = await server.connect()
    content = s.body("openDocument", snapshot=s.snapshot("r1", "Cut."))
    talk.wire.write(s.framed(s.payload(talk.envelope(content)) + b" ")[:-1])
    # If it was acted on, this revision now has another text.
    await (await server.resumed(talk)).open("r1", FLAWED)


@cases.add(
    "json.any-spelling",
    "Order, white space, escapes and unknown members do not matter.",
    covers="F19 F21 F25 F29",
)
async def takes_any_spelling(server: Live, probe: Probe) -> None:
    talk = await server.connect()
    text = "null \0\\u \u2028\ufeff\uffff🙂\U0010ffff"
    later: s.Json = {"later": [0, 2**53 - 1, "null", True, {"": {"a": 1}, "a": [[[[[]]]]]}]}
    snapshot = s.snapshot("r1", text) | later
    snapshot["sources"][0] |= later
    talk.texts["r1"] = (text,)
    envelope = talk.envelope(s.body("openDocument", snapshot=snapshot, **later)) | later
    spelled = json.dumps(envelope, sort_keys=True, indent="\t").replace('"type"', '"\\u0074ype"')
    talk.wire.send(f" \r\n{spelled}\n".encode())
    await talk.gets(m.DocumentAccepted("r1"))
    await talk.open("r2", text, how="replaceDocument")


@cases.add(
    "document.largest",
    "Two sources of 1 MiB are accepted, however they are escaped.",
    covers="F13 F30",
)
async def takes_the_largest(server: Live, probe: Probe) -> None:
    talk = await server.opened("\x01" * _SOURCE, "🙂" * (_SOURCE // 4))
    await talk.open("r2", "", "", how="replaceDocument")


@cases.add(
    "document.sources",
    "No source, three, a repeated ID or one byte too many is refused.",
    covers="F30",
)
async def counts_sources(server: Live, probe: Probe) -> None:
    twice = _replace("r2", "One.", "Two.")
    twice["snapshot"]["sources"][1]["sourceId"] = "document"
    for what, content in {
        "no source": _replace("r2"),
        "three sources": _replace("r2", "One.", "Two.", "Three."),
        "a repeated source ID": twice,
        "a second source that is too large": _replace("r2", "", "🙂" * (_SOURCE // 4) + "a"),
    }.items():
        await (await server.opened()).refuses(content, what)


@cases.add(
    "identifiers.longest",
    "Identifiers of 128 bytes are accepted, and compared exactly.",
    covers="F28 F96",
)
async def takes_long_identifiers(server: Live, probe: Probe) -> None:
    client = dict.fromkeys(("id", "version", "host"), _LONGEST_ID)
    talk = await server.connect(new_run().ljust(128, "~"), client=client, frontend={"id": "!"})
    for number, revision in enumerate((_LONGEST_ID, _LONGEST_ID[:-1] + "}", "a", "A")):
        await talk.open(
            revision, f"{FLAWED} {number}", how="replaceDocument" if number else "openDocument"
        )
    await talk.suggestions("A")


@cases.add(
    "identifiers.invalid",
    "An identifier that is empty, long or not visible ASCII is refused.",
    covers="F28",
)
async def refuses_bad_identifiers(server: Live, probe: Probe) -> None:
    for bad in _BAD_IDS:
        await (await server.opened()).refuses(_replace(bad, "Text."), f"the revision {bad!r}")
        envelope = s.command(_replace("r2", "Text."), 2) | {"id": bad}
        await (await server.opened()).refuses(s.payload(envelope), f"the command ID {bad!r}")


async def _is_turned_away(server: Live, probe: Probe, hello: s.Json | bytes, what: str) -> None:
    wire = await server.dial()
    wire.send(hello)
    if (answer := await wire.next(f"a refusal of {what}")) is not None:
        is_final = isinstance(message := valid(answer), m.Rejected) and message.recovery == "none"
        probe.expect(is_final, f"a refusal of {what}", repr(message))
    wire.stream.close()


@cases.add(
    "hello.offers",
    "64 offers and every key are accepted. More, or repeats, are not.",
    covers="F48 F52",
)
async def counts_offers(server: Live, probe: Probe) -> None:
    offers, keys = [f"org.example.f{n}.v1" for n in range(65)], "interceptableSuggestionActionKeys"
    await server.connect(capabilities=offers[:64], hostCapabilities={keys: KEYS})
    changes: dict[str, s.Json] = {
        "65 offers": {"capabilities": offers},
        "a repeated offer": {"capabilities": offers[:3] + offers[:1]},
        "a repeated key": {"hostCapabilities": {keys: ["tab", "tab"]}},
        "a version past 16 bits": {"protocol": {"major": 65537, "minor": 0}},
        "a run ID of 129 bytes": {"runId": "a" * 129},
    }
    for what, change in changes.items():
        await _is_turned_away(server, probe, s.hello(new_run(), **change), what)


@cases.add(
    "hello.members", "A hello with any member absent or wrong is turned away.", covers="F2 F22 F48"
)
async def checks_hello_members(server: Live, probe: Probe) -> None:
    keys = {"interceptableSuggestionActionKeys": ["tab"]}
    hello = s.hello(
        new_run(), frontend={"id": "f"}, hostCapabilities=keys, capabilities=["a.b.c.v1"]
    )
    for twin in twins_of(hello, optional=["frontend"]):
        await _is_turned_away(server, probe, twin.content, twin.name)


_AFTER = {"snapshot": s.snapshot("r2", "Text.")}
_COMMANDS = {
    "replace": _replace("r2", "Text."),
    "attention": _attention(s.span(0, 2), caretOffset=0),
    "sources": _check(sourceIds=["document"], forcedLanguageTag="en"),
    "selection": _check(selection=_selection(0, 2)),
    "action": s.perform("dismiss", "a1", "s1"),
    "receipt": s.body(
        "completeApply",
        transactionId="t1",
        outcome={"status": "rejected", "reason": "textMismatch", **_AFTER},
    ),
}
_OPTIONAL = ("caretOffset", "intent", "sourceIds", "forcedLanguageTag", "selection")


def _members(name: str, content: s.Json) -> None:
    rule = f"{content['type']} with any member absent or wrong is refused."

    @cases.add(f"members.{name}", rule, section="2 Schemas", covers="F2 F22")
    async def check(server: Live, probe: Probe) -> None:
        for twin in twins_of(s.command(content, 2), optional=_OPTIONAL):
            probe.note(twin.name)
            talk = await server.opened("Text.")
            if name == "receipt":  # It is unknown too, which is only a nonfatal fault.
                talk.wire.write(s.framed(twin.content) + talk.wire.frame(s.command(content, 3)))
                await talk.ends_with("malformedMessage", "invalidSequence")
            else:
                await talk.refuses(twin.content, twin.name)


for _name, _content in _COMMANDS.items():
    _members(_name, _content)


@cases.add(
    "attention.ranges",
    "Visible ranges may touch, but not be empty, overlap or descend.",
    section="11 Documents",
    covers="F38 F65",
)
async def checks_attention(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    talk.send(_attention(s.span(0, 2), s.span(2, 2), s.span(4, _END - 4), caretOffset=_END))
    talk.send(_attention())
    await talk.open("r2", "Text.", how="replaceDocument")
    for what, content in {
        "an empty range": _attention(s.span(4, 0)),
        "an overlap": _attention(s.span(0, 2), s.span(4, 2), s.span(5, 2)),
        "descending ranges": _attention(s.span(6, 1), s.span(4, 1)),
        "a range past the end": _attention(s.span(4, _END - 3)),
        "a range past 2^53": _attention(s.span(2**53 - 1, 1)),
        "a caret past the end": _attention(caretOffset=_END + 1),
        "a caret inside a pair": _attention(caretOffset=3),
        "an unknown source": _attention(source="title"),
    }.items():
        await (await server.opened()).refuses(content, what)


@cases.add(
    "check.intents",
    "An intent with two scopes, an empty one or an unknown one is refused.",
    section="11 Documents",
    covers="F66 F92",
)
async def checks_intents(server: Live, probe: Probe) -> None:
    for what, content in {
        "two scopes": _check(sourceIds=["document"], selection=_selection(0, 2)),
        "no source IDs": _check(sourceIds=[]),
        "a repeated source ID": _check(sourceIds=["document", "document"]),
        "an unknown source ID": _check(sourceIds=["document", "title"]),
        "an empty selection": _check(selection=_selection(4, 0)),
        "a selection one past the end": _check(selection=_selection(4, _END - 3)),
        "a selection in an unknown source": _check(selection=_selection(0, 2, "title")),
        "an unknown revision": s.body("requestCheck", revision="r0"),
    }.items():
        await (await server.opened()).refuses(content, what)


@cases.add(
    "check.boundaries",
    "A selection may end at any scalar boundary.",
    section="7 Coordinates",
    covers="F40 F73 F74",
)
async def takes_any_boundary(server: Live, probe: Probe) -> None:
    talk = await server.opened("e\u0301👩\u200d🚀\r\nteh")
    for start, end in ((0, 1), (1, 2), (2, 4), (4, 5), (5, 7), (7, 8), (8, 12), (11, 12)):
        await talk.check(selection=_selection(start, end - start), forcedLanguageTag="en")


@cases.add(
    "check.other-language",
    "A check ends in a language that no engine knows, and finds misspellings in English.",
    covers="F73 F99",
    level="optional",
)
async def ends_in_any_language(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    await talk.check(forcedLanguageTag="qaa")  # A code for private use.
    if (await talk.check()).suggestions:
        probe.expect(
            (await talk.check(forcedLanguageTag="en")).suggestions, "some in English", "none"
        )


@cases.add(
    "check.long",
    "A long document is checked to its end, with valid progress on the way.",
    covers="F73 F74 F100",
    level="optional",
    timeout=180,
)
async def checks_a_long_document(server: Live, probe: Probe) -> None:
    talk = await server.opened()
    await talk.suggestions()
    text = "".join(f"We did not recieve letter {number}.\n\n" for number in range(6000))
    await talk.open("r2", text, how="replaceDocument")
    shown = await talk.check("r2")
    probe.equal((shown.status, bool(shown.suggestions)), ("complete", True), "the check's end")


def _add_harmless_attention(name: str, level: Level, *contents: s.Json) -> None:
    rule = "Such attention leaves the session usable."

    @cases.add(f"attention.{name}", rule, section="15 Faults", covers="F92", level=level)
    async def check(server: Live, probe: Probe) -> None:
        talk = await server.opened()
        for content in contents:
            talk.send(content)
        talk.texts["r2"] = ("Text.",)
        talk.send(s.body("replaceDocument", snapshot=s.snapshot("r2", "Text.")))
        while not isinstance(answer := await talk.reply("documentAccepted"), m.DocumentAccepted):
            probe.expect(not getattr(answer, "fatal", False), "no fatal fault", repr(answer))


_add_harmless_attention(
    "out-of-range",
    "mandatory",
    _attention(s.span(4, _END - 3)),
    _attention(caretOffset=3),
    _attention(source="title"),
    _attention() | {"revision": "r0"},
)
# Optional because a server may count these as breaking the schema, which is fatal.
_add_harmless_attention(
    "disordered",
    "optional",
    _attention(s.span(4, 2), s.span(5, 2)),
    _attention(s.span(2**53 - 1, 1)),
)


@cases.add(
    "hello.many",
    "Each of many clients gets a welcome, or is told that the server is busy.",
    section="8 Handshake",
    covers="F2 F44",
    alone=True,
)
async def many_clients(server: Live, probe: Probe) -> None:
    for _ in range(80):
        (wire := await server.dial()).send(s.hello(new_run()))
        if not isinstance(answer := await wire.message("an answer to the hello"), m.Welcome):
            probe.equal(getattr(answer, "reason", None), "serverBusy", "the reason")
            return
