"""Cases on uploads and artifacts."""

import hashlib
from typing import get_args

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.frames import PNG, Json, at, event, unique
from moorage.conformance.ripdock.runtime.bench import INVALID, Bench
from moorage.conformance.ripdock.runtime.catalog import greeted
from moorage.conformance.ripdock.runtime.conversations import answered
from moorage.conformance.ripdock.runtime.peer import Peer
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.errors import ArtifactCode, UploadCode
from moorage.protocols.ripdock.messages import MAX_CHUNK_BYTES, MAX_FILE_BYTES
from moorage.protocols.ripdock.times import EPOCH

cases = Cases[Bench]("18 Transfer lifecycle")

_OUTCOMES = ("transfer.completed", "transfer.failed")


def _request(conversation: str, size: object, **more: object) -> Json:
    payload = {"mime_type": "image/png", "size_bytes": size, "filename": "kit.png"} | more
    return event("transfer.request", conversation_id=conversation, payload=payload)


def _complete(conversation: str, transfer: object, size: object) -> Json:
    payload = {"transfer_id": transfer, "size_bytes": size}
    return event("transfer.complete", conversation_id=conversation, payload=payload)


async def ready(bench: Bench, peer: Peer, conversation: str, size: int, **more: object) -> Json:
    answer = await answered(
        peer, bench.probe, _request(conversation, size, **more), "transfer.ready"
    )
    bench.own(answer["payload"]["transfer_url"], "wss")
    return dict(answer["payload"])


def _is_about(bench: Bench, frame: Json, conversation: str, slot: Json) -> None:
    named = (frame.get("conversation_id"), at(frame, "payload", "transfer_id"))
    is_ours = named == (conversation, slot["transfer_id"])
    bench.probe.expect(is_ours, "the upload's own conversation and ID", frame)


async def upload(
    bench: Bench, peer: Peer, conversation: str, content: bytes, chunk: int = MAX_CHUNK_BYTES
) -> str:
    slot = await ready(bench, peer, conversation, len(content))
    channel = await bench.open(slot["transfer_url"])
    for start in range(0, len(content), chunk):
        await channel.send(content[start : start + chunk])
        ack = await channel.expect("transfer.chunk.ack")
        total = min(start + chunk, len(content))
        bench.probe.equal(at(ack, "payload", "received_bytes"), total, "the running total")
        _is_about(bench, ack, conversation, slot)
    await channel.send(_complete(conversation, slot["transfer_id"], len(content)))
    for each in (channel, peer):
        outcome = await each.expect("transfer.completed")
        bench.probe.equal(at(outcome, "payload", "size_bytes"), len(content), "the size")
        _is_about(bench, outcome, conversation, slot)
    return str(slot["transfer_id"])


async def failure_of(bench: Bench, url: str) -> None:
    """Such a socket does not open, or takes no chunk."""
    if channel := await bench.try_open(url):
        await channel.send(PNG[:8])
        answer = await channel.until("transfer.chunk.ack", "transfer.failed")
        bench.probe.expect(answer["type"] != "transfer.chunk.ack", "a refusal", answer)
    await bench.identity()


async def offered(bench: Bench) -> tuple[Peer, Json]:
    peer = await greeted(bench)
    message = bench.message(peer, await bench.conversation(peer), "artifact")
    return peer, (await answered(peer, bench.probe, message, "runtime.transfer.request"))["payload"]


@cases.add(
    "upload.whole",
    "A file arrives in chunks, and a message can cite it.",
    covers="R159 R166 R171",
    hooks="approve",
)
async def whole(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    transfer = await upload(bench, peer, conversation, PNG.ljust(MAX_CHUNK_BYTES + 100, b"\0"))
    await peer.ask(
        bench.message(peer, conversation) | {"transfer_ids": [transfer]}, "message.completed"
    )
    bench.check_frames()


@cases.add(
    "upload.types",
    "Three types of up to 10 MiB are ready to go.",
    covers="R156 R157",
    hooks="approve",
)
async def types(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    for kind, size in (("image/png", 1), ("image/jpeg", 100), ("application/pdf", MAX_FILE_BYTES)):
        await ready(bench, peer, conversation, size, mime_type=kind)


@cases.add(
    "upload.malformed",
    "Another type, size, name or direction is refused.",
    covers="R158",
    hooks="approve",
)
async def malformed(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    for size in (0, -1, MAX_FILE_BYTES + 1, "1", True):
        await peer.refuses(_request(conversation, size), INVALID)
    flaws: list[Json] = [{"mime_type": "text/html"}, {"filename": 1}, {"direction": "up"}]
    for flaw in flaws:
        await peer.refuses(_request(conversation, 1, **flaw), INVALID)


def _add_failure(
    code: str, covers: str, declared: int, *steps: bytes | str | Json | None, name: str = ""
) -> None:
    """A step is a frame, changes to the payload of `transfer.complete`, or `None` to close."""

    @cases.add(
        f"upload.{name or code}",
        f"Such an upload fails with transfer.{code}.",
        covers=covers,
        hooks="approve",
    )
    async def check(bench: Bench, probe: Probe) -> None:
        peer = await bench.chatting()
        slot = await ready(bench, peer, conversation := await bench.conversation(peer), declared)
        channel = await bench.open(slot["transfer_url"])
        for step in steps:
            if step is None:
                await channel.expect("transfer.chunk.ack")
                await channel.socket.close()
            elif isinstance(step, dict):
                await channel.expect("transfer.chunk.ack")
                frame = _complete(conversation, slot["transfer_id"], declared)
                await channel.send(frame | {"payload": frame["payload"] | step})
            else:
                await channel.send(step)
        # §11 promises the outcome on both sockets only after `transfer.complete`.
        for each in {dict: (channel, peer), type(None): (peer,)}.get(type(steps[-1]), (channel,)):
            outcome = await each.until(*_OUTCOMES, "transfer.chunk.ack")
            if code.endswith("too_large") and outcome["type"] == "(closed)":
                probe.warn(f"transfer.{code}, though §18 also allows a bare close", outcome)
                continue
            probe.equal(
                at(outcome, "payload", "code") or outcome.get("code") or outcome["type"],
                f"transfer.{code}",
                "the code",
            )
        citing = bench.message(peer, conversation) | {"transfer_ids": [slot["transfer_id"]]}
        await peer.refuses(citing, INVALID)


_add_failure("chunk_too_large", "R160", 2 * MAX_CHUNK_BYTES, bytes(MAX_CHUNK_BYTES + 1))
_add_failure("file_too_large", "R161", 10, PNG)
_add_failure("invalid_chunk", "R162", 10, "not a chunk")
_add_failure("invalid_completion", "R163", len(PNG), PNG, {"transfer_id": "another"})
_add_failure("byte_count_mismatch", "R164", len(PNG) + 1, PNG, {"size_bytes": len(PNG)})
_add_failure("file_too_large", "R161", len(PNG) - 1, PNG, name="one-byte-too-many")
_add_failure("byte_count_mismatch", "R164", len(PNG) + 1, PNG, {}, name="one-byte-short")
_add_failure(
    "byte_count_mismatch", "R164", len(PNG), PNG, {"size_bytes": len(PNG) - 1}, name="miscounted"
)
_add_failure(
    "invalid_completion", "R163", len(PNG), PNG, {"size_bytes": "all"}, name="malformed-completion"
)
_add_failure("missing_completion", "R165", len(PNG), PNG, None)


@cases.add(
    "upload.sizes",
    "The largest file arrives, and so does one in many small chunks.",
    covers="R156 R159",
    hooks="approve",
)
async def sizes(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    await upload(bench, peer, conversation, PNG.ljust(MAX_FILE_BYTES, b"\0"))
    await upload(bench, peer, conversation, PNG, chunk=3)


@cases.add(
    "upload.no-resuming",
    "An upload that was broken off cannot go on.",
    covers="R165 R169",
    hooks="approve",
)
async def no_resuming(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    url = (await ready(bench, peer, await bench.conversation(peer), len(PNG)))["transfer_url"]
    await (first := await bench.open(url)).send(PNG[:8])
    await first.expect("transfer.chunk.ack")
    first.socket.transport.abort()
    await peer.expect("transfer.failed")
    await failure_of(bench, url)


@cases.add("upload.unknown", "An unknown transfer is refused.", covers="R167")
async def unknown(bench: Bench, probe: Probe) -> None:
    await failure_of(bench, routes.UPLOAD.format(transfer=unique(), role="app"))


@cases.add(
    "upload.role", "An unknown role is refused.", section="10", covers="R168", hooks="approve"
)
async def role(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    slot = await ready(bench, peer, await bench.conversation(peer), len(PNG))
    await failure_of(bench, slot["transfer_url"].rpartition("/")[0] + "/admin")


# Optional because the spec rules out only resuming, and says nothing of two sockets at once.
@cases.add(
    "upload.second-socket",
    "A transfer has one socket.",
    level="optional",
    covers="R169",
    hooks="approve",
)
async def second_socket(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    url = (await ready(bench, peer, await bench.conversation(peer), len(PNG)))["transfer_url"]
    await (first := await bench.open(url)).send(PNG[:8])
    await first.expect("transfer.chunk.ack")
    await failure_of(bench, url)


@cases.add(
    "upload.citing",
    "A message cites one finished transfer at most.",
    section="11",
    covers="R172",
    hooks="approve",
)
async def citing(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    done = [await upload(bench, peer, conversation, PNG) for _ in range(2)]
    unfinished = (await ready(bench, peer, conversation, 1))["transfer_id"]
    for transfers in ([""], [unique()], [unfinished], done):
        await peer.refuses(bench.message(peer, conversation) | {"transfer_ids": transfers}, INVALID)


@cases.add(
    "artifact.download",
    "An artifact is announced, offered, and downloaded as declared.",
    covers="R174 R175 R176 R177 R178",
    hooks="approve prompt:artifact",
)
async def download(bench: Bench, probe: Probe) -> None:
    peer, file = await offered(bench)
    created = probe.present(at(peer.all("runtime.artifact.created"), -1), "an announcement first")
    for name in ("artifact_id", "transfer_id", "download_url", "size_bytes", "sha256"):
        probe.equal(created.get(name), file[name], f"the announced {name}")
    guessed = bench.target.url + routes.ARTIFACT.format(transfer=file["transfer_id"][:-1])
    status = (await bench.http("GET", guessed)).status_code
    probe.expect(status >= 400, "no download for another ID", f"HTTP {status}")
    content = (await bench.http("GET", bench.own(file["download_url"], "https"))).content
    found = {"size_bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    probe.equal(found, {name: file[name] for name in found}, "the download")
    ids = {name: file[name] for name in ("transfer_id", "artifact_id")}
    await peer.send(event("runtime.transfer.completed", payload=ids | found))
    await peer.settle()
    probe.equal(peer.all("runtime.transfer.failed"), [], "the failures of a sound transfer")
    bench.check_frames()


@cases.add(
    "artifact.declined",
    "An App may say that it failed.",
    covers="R178",
    hooks="approve prompt:artifact",
)
async def declined(bench: Bench, probe: Probe) -> None:
    peer, file = await offered(bench)
    payload = {name: file[name] for name in ("transfer_id", "artifact_id")}
    payload |= {"code": "runtime.transfer.failed", "message": "No room."}
    await peer.send(event("runtime.transfer.failed", payload=payload))
    await peer.settle()


@cases.add(
    "artifact.unknown",
    "An answer about no transfer gets runtime.transfer.unknown.",
    section="11",
    covers="R179",
    hooks="approve",
)
async def artifact_unknown(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    payload = {"transfer_id": unique(), "artifact_id": "a", "size_bytes": 1, "sha256": "0" * 64}
    await peer.send(event("runtime.transfer.completed", payload=payload))
    async with probe.waiting_for("runtime.transfer.unknown", 10):
        answer = await peer.until("runtime.transfer.failed")
    probe.equal(
        at(answer, "payload", "code") or answer.get("code"), "runtime.transfer.unknown", "the code"
    )


@cases.add(
    "artifact.any-answer",
    "An answer with any defined code, or with its optional members, is well formed.",
    section="11",
    covers="R178",
    hooks="approve",
)
async def any_answer(bench: Bench, probe: Probe) -> None:
    peer, ids = await bench.chatting(), {"transfer_id": unique(), "artifact_id": "a"}
    receipt = ids | {
        "size_bytes": MAX_FILE_BYTES,
        "sha256": "0" * 64,
        "filename": "a",
        "mime_type": "a/b",
    }
    receipt |= {"source_runtime_id": "r", "source_message_id": "m"}
    answers = [
        event("runtime.transfer.completed", conversation_id="c", message_id="m", payload=receipt),
        *(
            event("runtime.transfer.failed", payload=ids | {"code": code, "message": "No."})
            for code in get_args(ArtifactCode)
        ),
    ]
    for answer in answers:
        # The transfer is unknown, which the Runtime may say.
        async for reply in peer.errors_for(answer):
            probe.expect(reply.get("code") != INVALID, f"{answer['payload']} to be valid", reply)


# Optional because the spec gives an App these codes, and does not say what a Runtime then does.
@cases.add(
    "upload.abandoned",
    "An App may give an upload up, with any defined code.",
    section="11",
    level="optional",
    covers="R173",
    hooks="approve",
)
async def abandoned(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    for code in get_args(UploadCode):
        slot = await ready(bench, peer, conversation, len(PNG))
        failure = {"code": code, "message": "No.", "transfer_id": slot["transfer_id"]}
        await peer.send(event("transfer.failed", conversation_id=conversation, payload=failure))
        await peer.settle()


# Optional because the spec does not say whose upload a message may cite.
@cases.add(
    "upload.foreign",
    "Another Device's upload is as unknown as any other.",
    section="11",
    level="optional",
    covers="R47 R172",
    hooks="approve",
)
async def foreign(bench: Bench, probe: Probe) -> None:
    peer, other = await bench.chatting(), await bench.chatting()
    transfer = await upload(bench, other, await bench.conversation(other), PNG)
    message = bench.message(peer, await bench.conversation(peer))
    await peer.refuses(message | {"transfer_ids": [transfer]}, INVALID)


@cases.add(
    "upload.many-waiting",
    "Each of many requests gets a transfer of its own, or is throttled with the code for that.",
    covers="R22 R157",
    hooks="approve",
)
async def many_waiting(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    for _ in range(100):
        await peer.send(_request(conversation, 1))
        answer = await peer.until("transfer.ready", "transfer.failed")
        if answer["type"] != "transfer.ready":
            if answer["type"] != "transfer.failed":
                probe.equal(answer.get("code"), "runtime.rate_limited", "the refusal")
            break
    ids = [at(each, "payload", "transfer_id") for each in peer.all("transfer.ready")]
    probe.expect(ids and len(set(map(str, ids))) == len(ids), "different transfers", len(ids))


@cases.add(
    "artifact.false-receipt",
    "A receipt with another size or hash gets no invalid answer, and ends no connection.",
    covers="R3 R19 R178",
    hooks="approve prompt:artifact",
)
async def false_receipt(bench: Bench, probe: Probe) -> None:
    peer, file = await offered(bench)
    receipt = {name: file[name] for name in ("transfer_id", "artifact_id", "size_bytes", "sha256")}
    waiting = await ready(bench, peer, conversation := await bench.conversation(peer), len(PNG))
    changes: list[Json] = [{"size_bytes": file["size_bytes"] + 1}, {"sha256": "0" * 64}]
    for change in (*changes, {"transfer_id": waiting["transfer_id"]}):
        await peer.send(event("runtime.transfer.completed", payload=receipt | change))
    await peer.send(peer.routed("conversation.sync", conversation_id=conversation, after=EPOCH))
    while (answer := await peer.until("conversation.synced"))["type"] == "error":
        probe.expect(str(answer["code"]).startswith("runtime.transfer."), "its code", answer)
    probe.equal(answer["type"], "conversation.synced", "the last answer")
