"""Cases on what an App accepts: each member of each event, and values at their limits."""

import json

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.app.fake import (
    AGENT,
    BLOCK,
    CONVERSATION,
    MOMENT,
    FakeRuntime,
    delta,
    said,
)
from moorage.conformance.ripdock.app.stage import HERE, Stage
from moorage.conformance.ripdock.frames import (
    Json,
    event,
    spoiled,
    unique,
)
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.messages import ACTIVITY, MAX_FILE_BYTES

cases = Cases[Stage]("11 Events")


_INVALID = "protocol.invalid_payload"


def _sound_events(fake: FakeRuntime) -> list[Json]:
    """Events that an App did not ask for, with the members that their schemas require."""
    runtime = {"runtime_id": fake.party.id}
    command = {"name": "help", "display": "/help", "description": "Helps."}
    setting = {"key": "k", "label": "K", "type": "enum", "enum_values": ["a"]}
    return [
        event("endpoint.policy", payload={"max_message_bytes": fake.limit}),
        event("runtime.status", status="ready"),
        event("runtime.slash_commands", **runtime, commands=[command]),
        event("runtime.settings", **runtime, settings=[setting]),
        event("runtime.agents", **runtime, agents=[{"agent_id": AGENT, "display_name": "Kit"}]),
        event("session.disconnected", session_id=unique()),
        event("message.delta", delta=""),
        event("message.block", block={"kind": "code", "mime_type": "text/code", "content": ""}),
        event("message.completed"),
        fake.about("conversation.created", client_message_id="other", created_at=MOMENT),
        fake.listed("a"),
        fake.about("conversation.synced", after=MOMENT, cursor=MOMENT, messages=[said("s", "")]),
        fake.about("conversation.title.generated", title="😀" * 80),
        fake.about("conversation.delete_blocked", runtime_namespace="kit", reason="r", message="m"),
        fake.ready(routes.socket_url(fake.url, "/elsewhere")),
        event(
            "transfer.completed", conversation_id="c", payload={"transfer_id": "t", "size_bytes": 1}
        ),
        event(
            "transfer.failed",
            conversation_id="c",
            payload={"code": "transfer.failed", "message": "No."},
        ),
        event(
            "runtime.artifact.created",
            artifact_id="a",
            filename="a",
            mime_type="a/b",
            size_bytes=MAX_FILE_BYTES,
        ),
    ]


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
_add_bad_input("invalid-json", "A42", "transport.invalid_json", "{")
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
    "input.members",
    "Any event with a member absent, wrong or unknown is refused.",
    section="8",
    covers="A41 A90",
)
async def members(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    for sound in _sound_events(stage.fake):
        before, wrong = len(stage.fake.got("error")), list(spoiled(sound))
        await stage.fake.push(*wrong)
        await stage.settle()
        probe.equal(
            len(stage.fake.got("error")) - before, len(wrong), f"the errors for {sound['type']}"
        )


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


@cases.add("input.values", "A value just past its limit is refused.", section="8", covers="A41 A95")
async def values(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    sound = {each["type"]: each for each in _sound_events(stage.fake)}
    changes: list[tuple[str, Json]] = [
        ("endpoint.policy", {"payload": {"max_message_bytes": 4095}}),
        ("endpoint.policy", {"payload": {"max_message_bytes": 2**20 + 1}}),
        ("conversation.title.generated", {"title": "x" * 81}),
        ("conversation.title.generated", {"title": " "}),
        ("conversation.synced", {"cursor": "2026-01-01T00:00:00+00:00"}),
        ("conversation.synced", {"messages": [said("s", "") | {"role": "system"}]}),
        ("conversation.created", {"conversation_id": ""}),
        ("runtime.artifact.created", {"size_bytes": MAX_FILE_BYTES + 1}),
        ("runtime.settings", {"settings": [{"key": "k", "label": "K", "type": "enum"}]}),
        ("runtime.settings", {"settings": [{"key": "k", "label": "K", "type": "colour"}]}),
        ("message.block", {"block": {"kind": "text", "mime_type": "text/html", "content": ""}}),
    ]
    for number, (kind, change) in enumerate(changes, 1):
        await stage.fake.push(sound[kind] | change)
        await stage.settle()
        probe.equal(len(stage.fake.got("error")), number, f"the errors, after {change}")


@cases.add(
    "input.sound",
    "Every valid event is accepted, with its optional members too.",
    covers="A38 A39 A71 A72 A73",
)
async def sound_events(stage: Stage, probe: Probe) -> None:
    fake = stage.fake
    fake.resumed = {
        "conversation_ids": [CONVERSATION],
        "resumed_at": MOMENT,
        "payload": {"authorization_scopes": ["conversation:list"]},
    }
    await stage.chat()
    types = (
        "text/plain",
        "text/markdown",
        "text/code",
        "text/log",
        "application/json",
        "application/yaml",
        ACTIVITY,
        "application/vnd.ripdock.artifact+json",
    )
    hints = {"language": "c", "title": "T", "copyable": True, "wrap": False, "collapsed": True}
    summary = {
        "conversation_id": "a",
        "title": "T",
        "created_at": MOMENT,
        "updated_at": "2026-01-01T00:00:00Z",
        "message_count": 0,
        "preview": "",
    }
    settings = [
        {"key": kind, "label": "L", "type": kind}
        for kind in ("boolean", "string", "number", "action")
    ]
    await fake.push(
        *_sound_events(fake),
        *(
            event(
                "message.block", block={"kind": "data", "mime_type": each, "content": "{}", **hints}
            )
            for each in types
        ),
        fake.routed("conversation.listed", conversations=[summary]),
        event("runtime.settings", runtime_id=fake.party.id, settings=settings),
        event("runtime.status", status="busy", message="At work."),
        event("session.disconnected", session_id=unique(), role="runtime", recoverable=True),
    )
    await stage.settle()
    probe.equal(fake.got("error"), [], "its errors")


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
