"""Cases that any adapter written for the makers' runner can take."""

import json
from collections.abc import Sequence
from dataclasses import replace

from moorage.conformance import Cases, Failure, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client import playing, scripts, twins
from moorage.conformance.refine.client.playing import Delivery, Play
from moorage.conformance.refine.client.subject import OWN_SCRIPTS, ClientUnderTest
from moorage.conformance.refine.client.twins import Twin
from moorage.conformance.refine.package.scenario import Step
from moorage.conformance.refine.wire import Endpoint, Wire, publish_for

cases = Cases[ClientUnderTest]("Scenarios")

_GOLDEN, _INVALID = "golden-writing-session", "invalid-server-inputs"
_HANDSHAKE_STEP, _FIRST_EVENT_STEP = 1, 2
_SCENARIO_COVERS = {
    "base-handshake": "F13 F41 F54",
    _GOLDEN: "F2 F54 F72 F78",
    "markdown-hard-line-breaks": "F29 F72",
    "typed-rejections": "F43",
    "fatal-fault": "F94",
    "reconnect-resumed": "F88",
    "reconnect-lost-state": "F89",
    "sequence-exhaustion": "F26 F58",
    _INVALID: "F18",
    "edge-events": "F25 F28 F29 F73 F74 F78 F80 F91",
    "edge-commands": "F72 F84",
    "long": "F54",
    "fatal-codes": "F91 F94",
    "nonfatal-fault": "F94",
}
# What a twin breaks: by a word in its name, or else by its section.
_TWIN_COVERS = {
    "duplicate": "F20",
    "null": "F23",
    "lone": "F24",
    "sequence-fault": "F91",
    "sequence": "F54 F59",
    "welcome-other-epoch": "F42",
    "epoch": "F56",
    "past-total": "F74",
    "utf8": "F14",
    "encoded": "F14",
    "rejection": "F43",
    "version": "F1",
    "major": "F1",
    "capability": "F53",
    "resumed": "F2",
    "before-welcome": "F55",
    "4 Framing": "F14 F18",
    "5 Portable JSON": "F25",
    "6 Identifiers": "F28",
    "7 Coordinates": "F38",
    "8 Handshake": "F27",
    "10 Sequencing": "F55",
    "12 Presentation": "F73",
    "13 Apply": "F80",
    "15 Faults": "F91",
    "2 Schemas": "F2 F22",
}


def _covers(name: str, section: str) -> str:
    return next((ids for word, ids in _TWIN_COVERS.items() if word in name), _TWIN_COVERS[section])


def _scenario(name: str, is_own: bool) -> None:
    @cases.add(
        f"scenario.{name}",
        f"It plays {name}.",
        covers=_SCENARIO_COVERS.get(name, "F78"),
        hooks=[OWN_SCRIPTS] * is_own,
    )
    async def plays(client: ClientUnderTest, probe: Probe) -> None:
        await client.play(probe, name, own=is_own).run()


def _delivered(
    name: str, covers: str, rule: str, section: str, delivery: Delivery, *scenarios: str
) -> None:
    @cases.add(name, rule, section=section, covers=covers)
    async def copes(client: ClientUnderTest, probe: Probe) -> None:
        for scenario in scenarios or [_GOLDEN]:
            await client.play(probe, scenario, delivery).run()


def _slots(play: Play, step: int) -> list[int]:
    """The connections in which the adapter expects to refuse this step, whatever it holds."""
    return [
        number
        for number, connection in enumerate(play.scenario.connections)
        if len(connection.steps) > step and connection.steps[step].is_refused
    ]


async def _place(play: Play, step: int, placed: dict[int, Twin]) -> Endpoint:
    endpoint = await publish_for(play.probe)
    for number, twin in placed.items():
        content = twin.content.replace(s.EPOCH.encode(), endpoint.epoch.encode())
        frame = content if twin.is_whole_frame else s.framed(content)
        play.scenario.connections[number].steps[step] = Step("server", raw_frame_hex=frame.hex())
    return endpoint


async def _refuses(client: ClientUnderTest, probe: Probe, step: int, bad: Sequence[Twin]) -> None:
    while bad:
        play = client.play(probe, _INVALID)
        placed = dict(zip(_slots(play, step), bad, strict=False))
        probe.expect(placed, f"a place for the frame in {_INVALID}", "none")
        bad = bad[len(placed) :]
        try:
            await play.run(await _place(play, step, placed))
        except Failure as failure:
            if twin := placed.get(play.connection):
                expected = f"a protocol error and a close for a frame with: {twin.name}"
                raise Failure(expected, failure.finding.seen, failure.finding.kind) from None
            raise


def _refusal(name: str, rule: str, section: str, step: int, bad: Sequence[Twin]) -> None:
    @cases.add(
        f"refuses.{name}",
        rule,
        covers=_covers(name, section),
        section=section,
        timeout=30 + len(bad),
    )
    async def refuses(client: ClientUnderTest, probe: Probe) -> None:
        await _refuses(client, probe, step, bad)


def _unusable(twin: Twin) -> None:
    rule = f"It does not carry on after this flaw: {twin.name.replace('-', ' ')}."

    @cases.add(
        f"refuses.{twin.name}",
        rule,
        covers=_covers(twin.name, "8 Handshake"),
        section="8 Handshake",
    )
    async def stops(client: ClientUnderTest, probe: Probe) -> None:
        play = client.play(probe, "base-handshake")
        endpoint = await _place(play, _HANDSHAKE_STEP, {0: twin})
        await play.must_fail("the adapter to fail on this welcome", endpoint)
        probe.expect(not play.commands, "no command after this welcome", "one")


def _largest(message: object) -> str:
    """A welcome stays small, since reading it races the handshake's time limit."""
    assert isinstance(message, dict)
    return json.dumps(message).ljust(8_388_608 if message["type"] == "event" else 0)


def _extended(message: object) -> str:
    assert isinstance(message, dict)
    later = {"later": {"list": [0, 2**53 - 1, "null", True, {}]}}
    return json.dumps(message | later if message["type"] == "welcome" else message)


for _name in (*scripts.SHARED, *scripts.FURTHER):
    _scenario(_name, _name in scripts.FURTHER)

_delivered("frames.split", "F15", "A frame may come in any pieces.", "4 Framing", playing.split)
_delivered(
    "frames.merged",
    "F15",
    "One read may hold several frames.",
    "4 Framing",
    playing.merged,
    _GOLDEN,
    "fatal-fault",
)
_delivered(
    "frames.largest",
    "F13",
    "A frame of 8,388,608 bytes is accepted.",
    "4 Framing",
    playing.respelled(_largest),
    "base-handshake",
)
_delivered(
    "json.any-spelling",
    "F19",
    "Member order, white space and escapes do not matter.",
    "5 Portable JSON",
    playing.respelled(lambda message: json.dumps(message, sort_keys=True, indent="\t")),
)
_delivered(
    "json.unknown-members",
    "F21 F25",
    "Unknown members are ignored.",
    "5 Portable JSON",
    playing.respelled(_extended),
)


@cases.add(
    "reads.events", "It reads the events that it is sent.", covers="F18", section="10 Sequencing"
)
async def reads_events(client: ClientUnderTest, probe: Probe) -> None:
    play = client.play(probe, "base-handshake")
    steps = play.scenario.connections[0].steps
    last = max(number for number, step in enumerate(steps) if step.direction == "server")
    steps[last] = replace(steps[last], message={"type": "noise"})
    await play.must_fail("the adapter to fail when noise comes in an event's place")


@cases.add(
    "reads.before-refusing",
    "It refuses a frame for what it holds.",
    covers="F78",
    section="4 Framing",
)
async def reads_before_refusing(client: ClientUnderTest, probe: Probe) -> None:
    play = client.play(probe, _INVALID)
    sound = {_slots(play, _FIRST_EVENT_STEP)[0]: Twin("nothing wrong", s.payload(twins.ACCEPTED))}
    endpoint = await _place(play, _FIRST_EVENT_STEP, sound)
    await play.must_fail("the adapter to fail when a frame that it must refuse is valid", endpoint)


@cases.add(
    "refuses.truncated-frame",
    "It fails if the stream ends inside a frame.",
    section="4 Framing",
    covers="F14",
)
async def refuses_truncation(client: ClientUnderTest, probe: Probe) -> None:
    async def cut_short(wire: Wire, frames: list[bytes]) -> None:
        for frame in frames:
            is_event = b'"epoch"' in frame
            # All of the JSON arrives, and only the padding that the length promises is missing.
            wire.write(s.framed(frame[4:] + b" ")[:-1] if is_event else frame)
            if is_event:
                wire.stream.close()

    await client.play(probe, "base-handshake", cut_short).must_fail("the adapter to fail")


for _section, _twins in twins.EVENT_TWINS.items():
    for _twin in _twins:
        _rule = f"It closes on a frame with this flaw: {_twin.name.replace('-', ' ')}."
        _refusal(_twin.name, _rule, _section, _FIRST_EVENT_STEP, [_twin])
for _twin in twins.UNUSABLE_WELCOMES:
    _unusable(_twin)
for _twin in twins.HANDSHAKE_TWINS:
    _rule = f"It refuses this answer to its hello: {_twin.name.replace('-', ' ')}."
    _refusal(_twin.name, _rule, "8 Handshake", _HANDSHAKE_STEP, [_twin])
for _name, _event in twins.VALID_EVENTS.items():
    _rule = f"It closes if any member of {_event['type']} is absent or wrong."
    _bad = list(twins.member_twins(_event))
    _refusal(f"members.{_name}", _rule, "2 Schemas", _FIRST_EVENT_STEP, _bad)
