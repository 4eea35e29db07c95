"""How a server gives a session back after its connection is lost."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from moorage.conformance import Cases, Probe
from moorage.conformance.nnrp.cases.samples import U32, changed
from moorage.conformance.nnrp.cases.server_driver import (
    ask_to_open,
    greeted,
)
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.peer import opening
from moorage.protocols.nnrp import ConnectionClosedError, wire
from moorage.protocols.nnrp.wire import ErrorCode, MessageType, Packet, SessionStatus

cases = Cases[Place]("Sessions")

RESUME = "resume"


@cases.add("server.migrate.unknown", "A session that does not exist cannot migrate.", covers="N35")
async def migrate(place: Place, probe: Probe) -> None:
    caller = await greeted(place, probe)
    with suppress(ConnectionClosedError):
        await caller.send(Packet(MessageType.SESSION_MIGRATE, wire.SessionMigrate(), b"", U32 - 9))
        answer = await caller.until(MessageType.SESSION_MIGRATE_ACK, MessageType.ERROR)
        probe.expect(getattr(answer.meta, "accept_code", 1), "a refusal", "the code 0")


async def _interrupted(place: Place, probe: Probe) -> tuple[int, bytes]:
    """The id and the token of a session that has lost its connection."""
    caller = await greeted(place, probe)
    answer = await ask_to_open(caller, session_flags=1)
    if not answer.meta.session_flags_ack & 1:
        probe.expect(RESUME not in probe.capabilities, "a resumable session", repr(answer.meta))
        probe.skip("The server does not resume sessions.")
    probe.secret(token := bytes(answer.body[: answer.meta.resume_token_bytes]), token.hex())
    caller.channel.abort()
    await asyncio.sleep(0.1)  # For the server to see that.
    return answer.meta.session_id, token


@cases.add(
    "server.resume.valid",
    "A token brings its session back on a new connection.",
    covers="N52",
    needs=RESUME,
)
async def resume(place: Place, probe: Probe) -> None:
    session_id, token = await _interrupted(place, probe)
    for number in (1, 2):
        # A server may need a while to learn that the old connection is gone, above all on QUIC.
        for pause in (0.2, 0.5, 1, 2, None):
            caller = await greeted(place, probe)
            answer = await ask_to_open(
                caller, token, session_flags=1, requested_session_id=session_id
            )
            if pause is None or answer.meta.session_status != SessionStatus.REJECTED:
                break
            caller.channel.abort()
            await asyncio.sleep(pause)
        seen = (answer.meta.session_status, answer.meta.session_id)
        probe.equal(seen, (SessionStatus.RESUMED, session_id), "the status and the session")
        caller.session_id = session_id
        token = bytes(answer.body[: answer.meta.resume_token_bytes]) or token
        await caller.round_trip(number, number + 6)
        caller.channel.abort()
        await asyncio.sleep(0.1)


@cases.add(
    "server.resume.invalid", "A wrong token, session or profile does not resume.", covers="N53"
)
async def resume_invalid(place: Place, probe: Probe) -> None:
    session_id, token = await _interrupted(place, probe)
    tensor = {"profile_id": wire.Profile.TENSOR, "schema_id": 0, "schema_version": 0}
    for what, given, fields in (
        ("another last byte", token[:-1] + bytes([token[-1] ^ 1]), {}),
        ("a shortened token", token[:-1], {}),
        ("another session", token, {"requested_session_id": session_id ^ 0x10000}),
        ("another profile", token, tensor),
    ):
        caller = await greeted(place, probe)
        asked = {"session_flags": 1, "requested_session_id": session_id} | fields
        terms = (await ask_to_open(caller, given, **asked)).meta
        probe.equal(terms.session_status, SessionStatus.REJECTED, f"the status for {what}")
        if fields is not tensor:  # The server may not have that profile at all.
            probe.equal(terms.session_error_code, ErrorCode.RESUME_REJECTED, "the code")
        caller.channel.abort()


@cases.add(
    "server.resume.unasked", "A token needs the flag to resume, and a session's id.", covers="N53"
)
async def resume_unasked(place: Place, probe: Probe) -> None:
    session_id, token = await _interrupted(place, probe)
    for fields in ({"requested_session_id": session_id}, {"session_flags": 1}):
        caller = await greeted(place, probe)
        asking = changed(opening(1), resume_token_bytes=len(token), **fields)
        await caller.expect_refusal(replace(asking, body=token), f"a token with only {fields}")
        caller.channel.abort()
