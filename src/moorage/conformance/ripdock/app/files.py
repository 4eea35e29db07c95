"""Cases on the files that an App sends and saves."""

import hashlib

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.app.fake import CONVERSATION, always
from moorage.conformance.ripdock.app.stage import Stage
from moorage.conformance.ripdock.frames import PNG, Json, at, event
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
