"""Cases on each member of each event, on values at their limits, and on many of a thing."""

import asyncio
import hashlib
import json
import random

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.app.fake import (
    AGENT,
    CONVERSATION,
    MOMENT,
    FakeRuntime,
    always,
    introduction,
)
from moorage.conformance.ripdock.app.stage import Stage
from moorage.conformance.ripdock.frames import (
    PNG,
    Json,
    Party,
    at,
    event,
    secrets_in,
    spoiled,
    unique,
    without,
)
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.messages import ACTIVITY, MAX_FILE_BYTES

cases = Cases[Stage]("11 Events")

_HERE = {"conversation": CONVERSATION}


def _delta(text: str, message: str = "m1", conversation: str = CONVERSATION) -> Json:
    return event("message.delta", conversation_id=conversation, message_id=message, delta=text)


def _said(id: str, text: str) -> Json:
    return {"message_id": id, "role": "assistant", "content": text, "created_at": MOMENT}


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
        fake.about("conversation.synced", after=MOMENT, cursor=MOMENT, messages=[_said("s", "")]),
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
        ("conversation.synced", {"messages": [_said("s", "") | {"role": "system"}]}),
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
    await stage.do("send", **_HERE, text="x" * 3500)
    frame = json.dumps(_delta("é" * 100), ensure_ascii=False)
    await stage.fake.push(frame.ljust(4096 - 100))
    await stage.settle()
    probe.equal(await stage.texts(), ["é" * 100], "its messages")
    await stage.fake.push(frame.ljust(4096 - 99))
    probe.equal(
        (await probe.eventually(lambda: stage.fake.close_codes, "a close"))[0], 1009, "the code"
    )


@cases.add(
    "stream.many",
    "Hundreds of deltas are appended exactly, repeats and line endings too.",
    section="17",
    covers="A70",
)
async def many(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    pieces, chance = ["a", "a", " ", "\r", "\n", "\r\n", "", "😀", "é"], random.Random(1)
    sent = [(f"m{n % 12}", "x" if n < 12 else chance.choice(pieces)) for n in range(300)]
    texts = {name: "".join(text for each, text in sent if each == name) for name, _ in sent}
    await stage.fake.push(*(_delta(text, name) for name, text in sent))
    await stage.fake.push(
        *(
            event("message.completed", conversation_id=CONVERSATION, message_id=name)
            for name in reversed(texts)
        )
    )
    await stage.settle()
    probe.equal(await stage.texts(), list(texts.values()), "its messages")


@cases.add("stream.inert", "Markup in a message makes it fetch nothing.", covers="A86")
async def inert(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    url = f"{stage.fake.url}/remote"
    markup = f'![a]({url}.png) <img src="{url}.gif"> <script src="{url}.js"></script> {url}'
    block = {"kind": "markdown", "mime_type": "text/markdown", "content": markup}
    await stage.fake.push(
        _delta(markup), event("message.block", block=block), event("message.completed")
    )
    await stage.settle()
    await stage.texts()
    probe.equal(
        [path for _, path, _ in stage.fake.calls if "remote" in path], [], "what it fetched"
    )


@cases.add(
    "sync.cursors",
    "Each conversation has its own cursor, which outlasts the socket.",
    covers="A77 A78",
)
async def cursors(stage: Stage, probe: Probe) -> None:
    fake, given = (
        stage.fake,
        {CONVERSATION: "2001-01-01T00:00:00.10Z", "second": "2099-01-01T00:00:00Z"},
    )

    def answer(request: Json) -> list[Json]:
        name = str(request.get("conversation_id"))
        same = [_said(f"{name}-{n}", "Same.") | {"created_at": given[name]} for n in (1, 2)]
        return [
            fake.routed(
                "conversation.synced",
                conversation_id=name,
                after=request.get("after"),
                cursor=given[name],
                messages=same,
            )
        ]

    fake.answers |= {
        "conversation.sync": answer,
        "conversation.list": lambda _: [fake.listed(*given)],
    }
    await stage.connect()
    await stage.do("list")
    for name in given:
        await stage.do("sync", conversation=name)
    earlier = len(fake.got("conversation.sync"))
    await fake.hang_up()
    await stage.sent("app.capabilities", 2)
    for name in given:
        await stage.do("sync", conversation=name)
        probe.equal(await stage.texts(name), ["Same."] * 2, "its messages")
    later = {
        (f.get("conversation_id"), f.get("after")) for f in fake.got("conversation.sync")[earlier:]
    }
    probe.equal(sorted(later), sorted(given.items()), "the cursors that it returned")


@cases.add(
    "sync.streamed",
    "A message that was streamed is not kept again when it is synced.",
    covers="A78",
)
async def streamed(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.fake.push(
        _delta("One."), event("message.completed", conversation_id=CONVERSATION, message_id="m1")
    )
    stage.fake.history = [_said("m1", "One."), _said("m2", "Two.")]
    await stage.do("sync", **_HERE)
    probe.equal(await stage.texts(), ["One.", "Two."], "its messages")


@cases.add(
    "delete.not-synced-back",
    "A deleted conversation stays gone after a sync and a new socket.",
    covers="A81",
)
async def not_synced_back(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.fake.push(_delta("Old"))
    await stage.do("delete", **_HERE)
    await stage.fake.hang_up()
    await stage.sent("app.capabilities", 2)
    await stage.fake.push(
        stage.fake.about(
            "conversation.synced", after=MOMENT, cursor=MOMENT, messages=[_said("m", "Back")]
        )
    )
    probe.equal((await stage.do("list")).get("conversations"), [], "its list")
    probe.equal(await stage.texts(), [], "its messages")


@cases.add(
    "errors.refused-request",
    "A request that gets an error fails, and the next one works.",
    covers="A51 A53",
)
async def refused_request(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    sound = stage.fake.answers["conversation.create"]
    for code in ("message.runtime_mismatch", "runtime.unavailable", "runtime.rate_limited"):
        stage.fake.answers["conversation.create"] = always(event("error", code=code, message="No."))
        await stage.refuses("create")
    await asyncio.sleep(0.3)
    tries = len(stage.fake.got("conversation.create"))
    probe.expect(tries <= 6, "no storm of tries", tries)
    stage.fake.answers["conversation.create"] = sound
    await stage.do("create")


@cases.add(
    "settings.agent",
    "An agent's setting goes to that agent, and another Runtime's goes nowhere.",
    section="12",
    covers="A56 A61",
)
async def agent_settings(stage: Stage, probe: Probe) -> None:
    fake, setting = stage.fake, {"key": "brief", "label": "Brief", "type": "boolean"}
    fake.agents[0]["settings"] = [setting]
    await stage.connect()
    await fake.push(
        event("runtime.settings", runtime_id="another", settings=[setting | {"key": "foreign"}]),
        event("runtime.agents", runtime_id="another", agents=[]),
    )
    await stage.settle()
    await stage.refuses("set", key="foreign", value=True)
    await stage.do("set", key="brief", value=False)
    update = await stage.sent("agent.settings.update")
    probe.equal(
        update, fake.routed("agent.settings.update", settings={"brief": False}), "its update"
    )


@cases.add(
    "resume.many",
    "Each of many resumes has a new nonce, and the newest ID outlasts the process.",
    section="20",
    covers="A18 A21 A27 A29 A55 A103",
)
async def many_resumes(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    for _ in range(8):
        await stage.do("connect")
    frames = [frame for socket in stage.fake.sockets for frame in socket]
    probe.expect(
        not any(each in stage.log for each in secrets_in(frames)), "no secret in its log", "one"
    )
    newest, before = stage.fake.session_id, len(stage.fake.got("session.resume"))
    await stage.launch()
    await stage.do("connect")
    resumes = stage.fake.got("session.resume")
    probe.expect(resumes[before].get("session_id") == newest, "the newest session ID", "another")
    nonces = {str(at(each, "resume_signature", "nonce")) for each in resumes}
    probe.equal(len(nonces), len(resumes), "the number of different nonces")
    await stage.sent("app.capabilities", len(resumes))


@cases.add(
    "identity.changed-while-away",
    "It stops if another key answers when it reconnects.",
    section="9",
    covers="A5 A8 A9",
)
async def changed_while_away(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    stage.fake.party = Party(stage.fake.party.id)
    await stage.fake.hang_up()
    await asyncio.sleep(1)
    await stage.refuses("create")
    probe.equal(len(stage.fake.got("conversation.create")), 1, "the number of creates")


@cases.add(
    "identity.other-key-on-socket",
    "It stops if the socket gives its Runtime another key.",
    section="9",
    covers="A5 A8",
)
async def other_key_on_socket(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    await stage.fake.push(introduction(Party(stage.fake.party.id)))
    await probe.eventually(lambda: stage.fake.close_codes, "it to close")
    await stage.refuses("create")


@cases.add(
    "pairing.untrusted",
    "A pairing that was rejected or revoked does not connect.",
    section="9",
    covers="A12",
)
async def untrusted(stage: Stage, probe: Probe) -> None:
    for stage.fake.trust_state in ("rejected", "revoked", "identityMismatch"):
        await stage.refuses("pair", **stage.pairing())
        await stage.refuses("connect")
    probe.equal(stage.fake.got("session.resume"), [], "its resumes")


@cases.add(
    "pairing.strict-key",
    "An identity whose key is not strict, or not its hash, is refused.",
    section="9",
    covers="A6",
)
async def strict_key(stage: Stage, probe: Probe) -> None:
    sound = dict(stage.fake.party.common)
    key = sound["publicKey"]
    for wrong in (
        key | {"d": "A" * 43},
        key | {"crv": "P-384"},
        key | {"x": key["x"] + "="},
        Party().common["publicKey"] | {"key_id": key["key_id"]},
    ):
        stage.fake.party.common = sound | {"publicKey": wrong}
        await stage.refuses("pair", **stage.pairing())


@cases.add(
    "pairing.qr-shape",
    "A QR payload with a wrong shape or key is refused, with no socket.",
    section="15",
    covers="A13 A14",
)
async def qr_shape(stage: Stage, probe: Probe) -> None:
    url = routes.socket_url(stage.fake.url, routes.PAIR.format(code="123456"))
    sound, other = {"runtime_url": url, "pairing_code": "123456"}, Party(stage.fake.party.id)
    changes: list[Json] = [
        {"pairing_code": "12345"},
        {"pairing_code": 123456},
        {"extra": 1},
        {"runtime_public_key": other.common["publicKey"]},
        {"runtime_identity": other.as_runtime},
    ]
    for wrong in (without(sound, "pairing_code"), *(sound | change for change in changes)):
        await stage.refuses("pair", **stage.pairing(wrong))
    probe.equal([path for how, path, _ in stage.fake.calls if how == "WS"], [], "its sockets")


@cases.add(
    "upload.types",
    "A JPEG, a PDF and a PNG of exactly 10 MiB are declared and sent.",
    section="18",
    covers="A89 A92",
)
async def upload_types(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    for number, (name, kind, content) in enumerate(
        (
            ("a.jpg", "image/jpeg", b"\xff\xd8\xff\xe0" + bytes(99)),
            ("a.pdf", "application/pdf", b"%PDF-1.7\n"),
            ("a.png", "image/png", PNG.ljust(MAX_FILE_BYTES, b"\0")),
        ),
        1,
    ):
        (path := stage.scratch / name).write_bytes(content)
        await stage.do("send", **_HERE, text="Look", file=str(path))
        wish = (await stage.sent("transfer.request", number)).get("payload")
        probe.equal(
            [at(wish, "mime_type"), at(wish, "size_bytes")], [kind, len(content)], "its request"
        )
        payload = {"transfer_id": "upload-1", "size_bytes": len(content)}
        ending = event("transfer.complete", conversation_id=CONVERSATION, payload=payload)
        probe.equal(stage.fake.upload[-1], ending, "its last frame")


@cases.add(
    "upload.refused", "An upload that is refused at once is not sent or cited.", covers="A94"
)
async def upload_refused(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    failure = {"code": "transfer.file_too_large", "message": "No."}
    stage.fake.answers["transfer.request"] = always(
        event("transfer.failed", conversation_id=CONVERSATION, payload=failure)
    )
    (path := stage.scratch / "a.png").write_bytes(PNG)
    await stage.refuses("send", **_HERE, text="Look", file=str(path))
    probe.equal(
        [stage.fake.upload, len(stage.fake.got("message.create"))],
        [[], 1],
        "its chunks and messages",
    )


@cases.add(
    "artifact.many",
    "Each of several artifacts gets its own answer, and none replaces another.",
    section="18",
    covers="A95 A96 A97 A98",
)
async def many_artifacts(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    # What is served, and what is wrong with its description. The largest is sound.
    offers: list[tuple[bytes, Json]] = [
        (b"x", {}),
        (b"y" * MAX_FILE_BYTES, {}),
        (b"short", {"size_bytes": 6}),
        (b"long", {"size_bytes": 3}),
        (b"z", {"filename": "/note.txt"}),
    ]
    expected = []
    for number, (content, change) in enumerate(offers):
        path = routes.ARTIFACT.format(transfer=f"t{number}")
        stage.fake.bodies[path] = content
        receipt = {
            "transfer_id": f"t{number}",
            "artifact_id": f"a{number}",
            "size_bytes": len(content),
            "sha256": hashlib.sha256(content).hexdigest(),
        }
        file = (
            receipt
            | {
                "filename": "note.txt",
                "mime_type": "text/plain",
                "download_url": stage.fake.url + path,
            }
            | change
        )
        await stage.fake.push(
            event("runtime.artifact.created", **file),
            event("runtime.transfer.request", payload=file),
        )
        expected += [receipt] * ("size_bytes" not in change)

    def answers(kind: str) -> list[Json]:
        payloads = [each.get("payload", {}) for each in stage.fake.got(f"runtime.transfer.{kind}")]
        return sorted(payloads, key=lambda each: str(at(each, "transfer_id")))

    await probe.eventually(
        lambda: len(answers("completed") + answers("failed")) >= len(offers), "five answers"
    )
    # It may refuse the last one for its name.
    probe.one_of(answers("completed"), (expected, expected[:2]), "its receipts")
    failed = [[at(each, "transfer_id"), at(each, "artifact_id")] for each in answers("failed")]
    probe.equal(failed[:2], [["t2", "a2"], ["t3", "a3"]], "its failures")
    kept = [path.read_bytes()[:1] for path in stage.downloads.rglob("*") if path.is_file()]
    probe.one_of(sorted(kept), ([b"x", b"y"], [b"x", b"y", b"z"]), "how its files begin")
