"""Cases on the files that an App sends and saves."""

import hashlib

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.app.fake import (
    CONVERSATION,
    always,
)
from moorage.conformance.ripdock.app.stage import HERE, Stage
from moorage.conformance.ripdock.frames import (
    PNG,
    Json,
    at,
    event,
)
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.messages import MAX_CHUNK_BYTES, MAX_FILE_BYTES

cases = Cases[Stage]("18 Transfer lifecycle")


_DOWNLOAD = routes.ARTIFACT.format(transfer="download-1")
_CONTENT = b"The artifact\n"


def _attachment(stage: Stage, content: bytes, name: str = "picture.png") -> Json:
    (path := stage.scratch / name).write_bytes(content)
    return {"conversation": CONVERSATION, "text": "Look", "file": str(path)}


async def _offer(stage: Stage, served: bytes | None, **changes: object) -> None:
    await stage.chat()
    if served is not None:
        stage.fake.bodies[_DOWNLOAD] = served
    file = {
        "transfer_id": "download-1",
        "artifact_id": "artifact-1",
        "filename": "note.txt",
        "mime_type": "text/plain",
        "size_bytes": len(_CONTENT),
        "sha256": hashlib.sha256(_CONTENT).hexdigest(),
        "download_url": stage.fake.url + _DOWNLOAD,
    } | changes
    await stage.fake.push(
        event("runtime.artifact.created", **file), event("runtime.transfer.request", payload=file)
    )


async def _answer(stage: Stage, probe: Probe) -> Json:
    got = stage.fake.got
    kinds = ("runtime.transfer.completed", "runtime.transfer.failed", "error")
    return (await probe.eventually(lambda: [f for kind in kinds for f in got(kind)], "an answer"))[
        0
    ]


@cases.add(
    "upload.chunks",
    "Each chunk waits for its acknowledgement, and the message comes last.",
    covers="A89 A91 A92 A93",
)
async def chunks(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.do(
        "send", **_attachment(stage, content := PNG.ljust(2 * MAX_CHUNK_BYTES + 1, b"\0"))
    )
    sent = [step for step in stage.fake.upload if isinstance(step, bytes)]
    probe.expect(b"".join(sent) == content, "the file's bytes", "others")
    probe.expect(max(map(len, sent)) <= MAX_CHUNK_BYTES, "chunks of at most 1 MiB", "a larger one")
    steps = [at(step, "type") or "chunk" for step in stage.fake.upload]
    probe.equal(steps, ["chunk", "(acknowledged)"] * len(sent) + ["transfer.complete"], "the steps")
    cited = (await stage.sent("message.create", 2)).get("transfer_ids")
    probe.equal(cited, ["upload-1"], "what the message cites")


@cases.add("upload.limits", "It offers no other type, and nothing over 10 MiB.", covers="A89")
async def limits(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.refuses("send", **_attachment(stage, b"Text", "notes.txt"))
    await stage.refuses("send", **_attachment(stage, PNG.ljust(MAX_FILE_BYTES + 1, b"\0")))
    probe.equal(stage.fake.got("transfer.request"), [], "its requests")


@cases.add("upload.failed", "A failed upload is not cited.", section="11", covers="A94")
async def failed(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    failure = {"code": "transfer.failed", "message": "No.", "transfer_id": "upload-1"}
    stage.fake.answers["transfer.complete"] = always(
        event("transfer.failed", conversation_id=CONVERSATION, payload=failure)
    )
    await stage.refuses("send", **_attachment(stage, PNG))
    probe.equal(len(stage.fake.got("message.create")), 1, "the number of messages")


@cases.add(
    "upload.plain-url", "A transfer.ready without wss:// is refused.", section="11", covers="A90"
)
async def plain_url(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    await stage.fake.push(stage.fake.ready(stage.fake.url.replace("https", "ws", 1)))
    await stage.settle()
    probe.equal(at(stage.fake.got("error"), 0, "code"), "protocol.invalid_payload", "its error")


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
        await stage.do("send", **HERE, text="Look", file=str(path))
        wish = (await stage.sent("transfer.request", number)).get("payload")
        probe.equal(
            [at(wish, "mime_type"), at(wish, "size_bytes")], [kind, len(content)], "its request"
        )
        payload = {"transfer_id": "upload-1", "size_bytes": len(content)}
        ending = event("transfer.complete", conversation_id=CONVERSATION, payload=payload)
        probe.equal(stage.fake.upload[-1], ending, "its last frame")


@cases.add(
    "upload.refused",
    "An upload that is refused at once is not sent or cited.",
    section="11",
    covers="A94",
)
async def upload_refused(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    failure = {"code": "transfer.file_too_large", "message": "No."}
    stage.fake.answers["transfer.request"] = always(
        event("transfer.failed", conversation_id=CONVERSATION, payload=failure)
    )
    (path := stage.scratch / "a.png").write_bytes(PNG)
    await stage.refuses("send", **HERE, text="Look", file=str(path))
    probe.equal(
        [stage.fake.upload, len(stage.fake.got("message.create"))],
        [[], 1],
        "its chunks and messages",
    )


@cases.add(
    "artifact.saved",
    "It saves a sound artifact in its own folder, and says so.",
    covers="A96 A98 A99 A100",
)
async def saved(stage: Stage, probe: Probe) -> None:
    await _offer(stage, _CONTENT, filename="../note.txt")
    answer = await _answer(stage, probe)
    probe.equal(answer["type"], "runtime.transfer.completed", "its answer")
    probe.equal(at(answer, "payload", "sha256"), hashlib.sha256(_CONTENT).hexdigest(), "the hash")
    files = [path for path in stage.downloads.parent.rglob("*") if path.is_file()]
    found = [
        (p.is_relative_to(stage.downloads), p.read_bytes(), p.stat().st_mode & 0o111) for p in files
    ]
    probe.expect(found == [(True, _CONTENT, 0)], "one plain file among its downloads", str(found))


def _add_unsound(name: str, covers: str, served: bytes | None) -> None:
    @cases.add(f"artifact.{name}", "Such an artifact is not kept, and it says so.", covers=covers)
    async def check(stage: Stage, probe: Probe) -> None:
        await _offer(stage, served)
        probe.equal((await _answer(stage, probe))["type"], "runtime.transfer.failed", "its answer")
        probe.equal([path.name for path in stage.downloads.iterdir()], [], "its downloads")


_add_unsound("wrong-hash", "A96", _CONTENT.upper())
_add_unsound("wrong-size", "A95 A96", _CONTENT * 2)
_add_unsound("missing", "A97", None)


@cases.add("artifact.plain-url", "It downloads only over HTTPS.", covers="A95")
async def plain_download(stage: Stage, probe: Probe) -> None:
    await _offer(
        stage, _CONTENT, download_url=stage.fake.url.replace("https", "http", 1) + _DOWNLOAD
    )
    answer = await _answer(stage, probe)
    probe.expect(answer["type"] != "runtime.transfer.completed", "a refusal", answer)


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


@cases.add("upload.error", "An upload that gets an error is not cited.", section="11", covers="A94")
async def upload_error(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    error = event("error", code="runtime.unavailable", message="No.")
    stage.fake.answers["transfer.complete"] = always(error)
    await stage.refuses("send", **_attachment(stage, PNG))
    probe.equal(len(stage.fake.got("message.create")), 1, "the number of messages")


@cases.add(
    "transfer.any-failure",
    "An upload whose first chunk is refused, garbled or cut off goes no further.",
    section="11",
    covers="A91 A94",
)
async def any_failure(stage: Stage, probe: Probe) -> None:
    fake, failure = stage.fake, {"code": "transfer.invalid_chunk", "message": "No."}
    await stage.chat()
    for fake.answers["(chunk)"] in (
        always(event("transfer.failed", conversation_id=CONVERSATION, payload=failure)),
        always(event("error", code="runtime.unavailable", message="No.")),
        lambda ack: [ack | {"payload": {}}],
        always(),
    ):
        fake.upload.clear()
        await stage.refuses("send", **_attachment(stage, PNG.ljust(MAX_CHUNK_BYTES + 1, b"\0")))
        probe.equal(len(fake.upload), 2, "the number of chunks and answers")
    probe.equal(len(fake.got("message.create")), 1, "the number of messages")


# Optional because the spec does not say how an App stays safe.
@cases.add(
    "artifact.names",
    "A picture keeps a name that fits it, and loses one that would make it a program.",
    section="14",
    covers="A98",
    level="optional",
)
async def names(stage: Stage, probe: Probe) -> None:
    picture: Json = {"size_bytes": len(PNG), "sha256": hashlib.sha256(PNG).hexdigest()}
    for name, kind in (("a.png", "image/png"), ("b.html", "image/png"), ("c.html", "image/gif")):
        picture["mime_type"] = kind
        await stage.launch(afresh=True)
        stage.fake.sockets.clear()
        await _offer(stage, PNG, filename=name, **picture)
        await _answer(stage, probe)
        found = [path.suffix for path in stage.downloads.iterdir()]
        probe.expect(".png" in found and ".html" not in found, "a picture, and no page", found)
