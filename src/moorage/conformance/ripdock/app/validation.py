"""Cases on what an App accepts: each member of each event, and values at their limits."""

import json
from collections.abc import Iterable

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.app.fake import (
    BLOCK,
    CONVERSATION,
    MOMENT,
    FakeRuntime,
    delta,
    introduction,
)
from moorage.conformance.ripdock.app.stage import HERE, Stage
from moorage.conformance.ripdock.frames import (
    Json,
    event,
    spoiled,
)
from moorage.conformance.ripdock.variations import Variation, variations
from moorage.protocols.ripdock import messages as m

cases = Cases[Stage]("11 Events")


_INVALID = "protocol.invalid_payload"
_STATUSES = ("ready", "busy", "interrupted")
_HARMLESS = (
    *(m.SessionResumed, m.SessionDisconnected, m.RuntimeCapabilities, m.RuntimeStatus),
    *(m.RuntimeSlashCommands, m.RuntimeSettings, m.RuntimeAgents),
    *(m.MessageDelta, m.MessageBlock, m.MessageCompleted),
    *(m.ConversationCreated, m.ConversationListed, m.ConversationSynced, m.TitleGenerated),
    *(m.TransferReady, m.TransferCompleted, m.TransferFailed),
    *(m.ArtifactCreated, m.ArtifactOffered, m.ArtifactFailed),
    *(m.DeleteBlocked, m.ConversationDeleted),
)


def _add_bad_input(name: str, covers: str, code: str, *frames: Json | str) -> None:
    @cases.add(f"input.{name}", f"That gets {code}, and has no effect.", section="8", covers=covers)
    async def check(stage: Stage, probe: Probe) -> None:
        await stage.chat()
        await stage.fake.push(*frames)
        await stage.settle()
        codes = [error.get("code") for error in stage.fake.got("error")]
        probe.equal(codes, [code] * len(frames), "its errors")
        probe.equal(await stage.texts(), [], "the messages that it holds")


_add_bad_input("unknown-event", "A40", _INVALID, event("future.event"))
_add_bad_input(
    "unknown-member",
    "A41",
    _INVALID,
    delta("x") | {"extra": 1},
    delta("x") | {"protocol_version": "2"},
    event("message.block", conversation_id=CONVERSATION, block=BLOCK | {"kind": "hologram"}),
)
_add_bad_input("invalid-json", "A42", "transport.invalid_json", "{", '{"type":NaN}', "{} {}")
_add_bad_input("not-an-object", "A42", "transport.invalid_message", "[]")
_add_bad_input("missing-type", "A42", "transport.missing_type", "{}")


@cases.add("input.binary", "Binary makes it close with 1003.", covers="A43")
async def binary(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    await stage.fake.push(b"\0")
    probe.equal(
        (await probe.eventually(lambda: stage.fake.close_codes, "a close"))[0], 1003, "the code"
    )


@cases.add("input.limit", "It keeps to the announced limit, and enforces it.", covers="A44 A45")
async def limit(stage: Stage, probe: Probe) -> None:
    stage.fake.limit = 4096
    await stage.chat()
    await stage.refuses("send", **HERE, text="é" * 2100)
    await stage.fake.push(delta("x" * 4096))
    probe.equal(
        (await probe.eventually(lambda: stage.fake.close_codes, "a close"))[0], 1009, "the code"
    )
    probe.equal((await stage.sent("error")).get("code"), "message.too_large", "its error")
    probe.equal(len(stage.fake.got("message.create")), 1, "the number of messages")


@cases.add("input.ping", "A ping gets a pong.", section="19", covers="A46")
async def ping(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    await stage.settle()


@cases.add(
    "input.bad-error",
    "A malformed error is not shown, and does not stop the App.",
    section="8",
    covers="A41 A47",
)
async def bad_error(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    sound = event("error", code="runtime.unavailable", message="Kit's words")
    await stage.fake.push(*spoiled(sound), sound | {"code": "kit.unknown"})
    await stage.settle()
    probe.equal(await stage.texts(), [], "its messages")


def _variations(fake: FakeRuntime, shape: type[m.Message]) -> list[Variation]:
    """Of an event that the App did not ask for, and that names this Runtime and this session."""
    ours = introduction(fake.party) | fake.about("", session_id=fake.session_id)
    names = [name for name in shape.__struct_fields__ if name in ours and name != "display_name"]
    return variations(shape, fake.url, **{name: ours[name] for name in names})


async def _all_get(stage: Stage, probe: Probe, tried: list[Variation], errors: int) -> None:
    async def refusals(batch: list[Variation]) -> int:
        before = len(stage.fake.got("error"))
        await stage.fake.push(*(each.frame for each in batch))
        await stage.settle()
        return [each.get("code") for each in stage.fake.got("error")[before:]].count(_INVALID)

    if (count := await refusals(tried)) != errors * len(tried):
        for each in tried:  # One at a time, to name the first.
            what = f"the errors for {each.frame['type']} with {each.change}"
            probe.equal(await refusals([each]), errors, what)
        probe.fail(f"{errors * len(tried)} errors", count)


@cases.add(
    "input.members",
    "Any event with a member absent, wrong or unknown is refused.",
    section="8",
    covers="A41 A90",
)
async def members(stage: Stage, probe: Probe) -> None:
    await _refuses_all(stage, probe, (*_HARMLESS, m.EndpointPolicy, m.ChunkAck))


@cases.add(
    "input.values",
    "A malformed event about pairing is refused.",
    section="8",
    covers="A41",
)
async def values(stage: Stage, probe: Probe) -> None:
    await _refuses_all(stage, probe, (m.PairingConnected, m.PairingCreated))


async def _refuses_all(stage: Stage, probe: Probe, shapes: Iterable[type[m.Message]]) -> None:
    await stage.chat()
    for shape in shapes:
        wrong = [each for each in _variations(stage.fake, shape) if not each.is_valid]
        await _all_get(stage, probe, wrong, 1)


@cases.add(
    "input.sound",
    "Every valid event is accepted, with each listed value and each optional member.",
    covers="A38 A39 A71 A72 A73 A94 A99",
)
async def sound_events(stage: Stage, probe: Probe) -> None:
    fake = stage.fake
    fake.resumed = {
        "conversation_ids": [CONVERSATION],
        "resumed_at": MOMENT,
        "payload": {"authorization_scopes": ["conversation:list"]},
    }
    await stage.chat()
    for shape in (m.RuntimeIntroduction, *_HARMLESS):
        await _all_get(
            stage, probe, [each for each in _variations(fake, shape) if each.is_valid], 0
        )
    await fake.push(*(event("runtime.status", status=each) for each in _STATUSES))
    await stage.settle()
    probe.equal([fake.got("error"), len(fake.sockets)], [[], 1], "its errors and its sockets")


@cases.add(
    "input.exact-limit",
    "A message of exactly the limit, in UTF-8 bytes, is accepted.",
    covers="A44 A45",
)
async def exact_limit(stage: Stage, probe: Probe) -> None:
    stage.fake.limit = 4096
    await stage.chat()
    await stage.do("send", **HERE, text="x" * 3500)
    frame = json.dumps(delta("é" * 100), ensure_ascii=False)
    await stage.fake.push(frame.ljust(4096 - 100))
    await stage.settle()
    probe.equal(await stage.texts(), ["é" * 100], "its messages")
    await stage.fake.push(frame.ljust(4096 - 99))
    probe.equal(
        (await probe.eventually(lambda: stage.fake.close_codes, "a close"))[0], 1009, "the code"
    )
