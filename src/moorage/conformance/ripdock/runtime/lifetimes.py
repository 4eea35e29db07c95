"""Cases that wait for something to expire, restart the Runtime or read its logs."""

import asyncio
import re

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.frames import PNG, Party, at, unique
from moorage.conformance.ripdock.runtime.bench import Bench
from moorage.conformance.ripdock.runtime.files import failure_of, offered, ready, upload
from moorage.conformance.ripdock.runtime.pairing import code_refused
from moorage.protocols.ripdock.times import EPOCH

cases = Cases[Bench]("16 Resume lifecycle")

_SHORT = 0.5  # Seconds.
_ROOMY = 4.0  # For a lifetime within which a case must act.


@cases.add(
    "expiry.pending", "A request expires.", section="15", covers="R43", hooks="lifetime", alone=True
)
async def pending(bench: Bench, probe: Probe) -> None:
    await bench.shorten("pending", _SHORT)
    await bench.request((device := Party()).as_device)
    await asyncio.sleep(_SHORT * 2)
    probe.one_of(await bench.state(device), ("expired", "notFound"), "the trustState")


@cases.add(
    "expiry.code", "A code expires.", section="15", covers="R54", hooks="lifetime code", alone=True
)
async def code(bench: Bench, probe: Probe) -> None:
    await bench.shorten("code", _SHORT)
    url = (await bench.code())["runtime_url"]
    await asyncio.sleep(_SHORT * 2)
    await code_refused(bench, await bench.open(url))


def _add_session_expiry(lifetime: str, rule: str, covers: str) -> None:
    @cases.add(f"expiry.{lifetime}", rule, covers=covers, hooks="lifetime approve", alone=True)
    async def check(bench: Bench, probe: Probe) -> None:
        await (await bench.attach(device := await bench.paired())).socket.close()
        await bench.shorten(lifetime, _SHORT)
        await asyncio.sleep(_SHORT * 2)
        answer = await bench.turned_away(await bench.resume(device))
        probe.equal(answer["type"], "session.expired", "the answer")
        bench.diagnosed(answer, "sessionExpired")


_add_session_expiry("idle", "An idle session expires.", "R84")
_add_session_expiry("session", "A session has an absolute lifetime.", "R85")


@cases.add(
    "expiry.refresh",
    "A resume restarts the idle clock.",
    covers="R86",
    hooks="lifetime approve",
    alone=True,
)
async def refresh(bench: Bench, probe: Probe) -> None:
    await bench.shorten("idle", _ROOMY)
    device = await bench.paired()
    for _ in range(6):
        await (await bench.attach(device)).socket.close()
        await asyncio.sleep(_ROOMY / 5)
    await bench.attach(device)


@cases.add(
    "expiry.absolute",
    "Resuming does not extend the absolute lifetime.",
    covers="R85",
    hooks="lifetime approve",
    alone=True,
)
async def absolute(bench: Bench, probe: Probe) -> None:
    await bench.shorten("session", _ROOMY / 2)
    device = await bench.paired()
    async with probe.waiting_for(
        "session.expired, though it is resumed again and again", 4 * _ROOMY
    ):
        while True:
            await (peer := await bench.open()).send(await bench.resume(device))
            answer = await peer.until("session.resumed", "session.expired")
            if answer["type"] != "session.resumed":
                break
            device.session_id = answer.get("session_id", "")
            await asyncio.sleep(_SHORT)
    probe.equal(answer["type"], "session.expired", "the answer")


@cases.add(
    "expiry.upload",
    "A late upload fails.",
    section="18",
    covers="R170",
    hooks="lifetime approve",
    alone=True,
)
async def late_upload(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    await bench.shorten("transfer", _SHORT)
    slot = await ready(bench, peer, await bench.conversation(peer), len(PNG))
    await asyncio.sleep(_SHORT * 2)
    await failure_of(bench, slot["transfer_url"])


@cases.add(
    "expiry.stalled-upload",
    "An upload that stops halfway fails.",
    section="18",
    covers="R170",
    hooks="lifetime approve",
    alone=True,
)
async def stalled_upload(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    conversation = await bench.conversation(peer)
    await bench.shorten("transfer", _ROOMY / 2)
    channel = await bench.open((await ready(bench, peer, conversation, len(PNG)))["transfer_url"])
    await channel.send(PNG[:8])
    async with probe.waiting_for("transfer.failed", 4 * _ROOMY):
        await peer.expect("transfer.failed")


@cases.add(
    "expiry.artifact",
    "An artifact that is not fetched times out.",
    section="18",
    covers="R180",
    hooks="lifetime approve prompt:artifact",
    alone=True,
)
async def late_artifact(bench: Bench, probe: Probe) -> None:
    await bench.shorten("transfer", _SHORT)
    peer, file = await offered(bench)
    await asyncio.sleep(_SHORT * 2)
    status = (await bench.http("GET", bench.own(file.get("download_url"), "https"))).status_code
    probe.expect(status >= 400, "the download to fail", f"HTTP {status}")
    await peer.settle()
    await probe.eventually(lambda: peer.all("runtime.transfer.failed"), "runtime.transfer.failed")
    for failure in peer.all("runtime.transfer.failed"):
        probe.equal(at(failure, "payload", "code"), "runtime.transfer.timeout", "the code")


@cases.add(
    "restart.keeps-state",
    "Identity, trust, sessions and conversations survive a restart.",
    section="20",
    covers="R28 R48 R83 R125",
    hooks="restart approve",
    alone=True,
)
async def keeps_state(bench: Bench, probe: Probe) -> None:
    before, peer = await bench.identity(), await bench.chatting(device := await bench.paired())
    conversation = await bench.conversation(peer)
    await bench.hook("restart")
    after = await bench.identity()
    for name in ("runtimeId", "publicKey"):
        probe.equal(after.get(name), before.get(name), name)
    peer = await bench.chatting(device)
    sync = peer.routed("conversation.sync", conversation_id=conversation, after=EPOCH)
    await peer.ask(sync, "conversation.synced")


@cases.add(
    "restart.keeps-nonces",
    "A nonce is remembered for the whole window, restart or not.",
    section="14",
    covers="R71",
    hooks="restart approve",
    alone=True,
)
async def keeps_nonces(bench: Bench, probe: Probe) -> None:
    device, nonce = await bench.paired(), unique()
    await bench.attach(device, await bench.resume(device, nonce=nonce))
    await bench.hook("restart")
    await bench.turned_away(await bench.resume(device, nonce=nonce))


@cases.add(
    "logs.no-secrets",
    "No session ID, code, signature, nonce or transfer URL of this run is in the logs.",
    section="14",
    covers="R181",
    hooks="logs approve",
    alone=True,
)
async def no_secrets(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    await upload(bench, peer, await bench.conversation(peer), PNG)
    logs = await bench.hook("logs")
    for secret in bench.target.secrets:
        # A code could also be a time's decimals. Very short values are the cases' own stand-ins.
        pattern = rf"(?<![\w.,]){secret}\b" if secret.isdigit() else re.escape(secret)
        if (len(secret) >= 16 or secret.isdigit()) and (found := re.search(pattern, logs)):
            line = logs[logs.rfind("\n", 0, found.start()) + 1 : found.start()]
            probe.fail("no secret in the logs", f"one after: {line[-120:]}")
