"""The checks of connections, sessions and transports."""

import asyncio

from msgspec.structs import replace

from moorage.conformance.nnrp.subject.checks.bench import WAIT, Bench, Checks
from moorage.conformance.nnrp.wire.peer import Peer, opening
from moorage.protocols import nnrp
from moorage.protocols.nnrp import routes, wire
from moorage.protocols.nnrp.raw import open_channel
from moorage.protocols.nnrp.wire import CloseStatus, ErrorCode, MessageType, Packet, Transport

checks = Checks()


@checks.add("l1.handshake.basic", "l1.session.open_close")
async def open_and_close(bench: Bench) -> None:
    session = await bench.session()
    bench.equal(await session.negotiate(["object.delta", "other"]), {"object.delta"}, "the terms")
    await bench.echoes(session)
    await session.aclose()
    with bench.raises(nnrp.ConnectionClosedError, "a closed session to take no more"):
        await session.submit(b"late")


@checks.add("l3.transport.tcp.session_smoke", "l3.transport.tcp.minimum")
async def tcp(bench: Bench) -> None:
    await _smoke(bench, await bench.serve(transport="tcp"), Transport.TCP)


@checks.add("l3.transport.quic.session_smoke", "l3.transport.quic.minimum")
async def quic(bench: Bench) -> None:
    await _smoke(bench, await bench.serve(transport="quic"), Transport.QUIC)


async def _smoke(bench: Bench, route: nnrp.Route, transport: Transport) -> None:
    async with await (await bench.connect(route)).open_session() as session:
        bench.equal(session.transport, transport, "the transport")
        patch = wire.SessionPatch(patch_mask=wire.PatchField.QUALITY_TIER, quality_tier=3)
        bench.equal((await session.patch(patch)).effective_quality_tier, 3, "the patched tier")
        await bench.echoes(session)


@checks.add("l3.transport.probe.selection")
async def probe_selection(bench: Bench) -> None:
    both = [await bench.serve(transport="tcp"), await bench.serve(transport="quic")]
    client = await bench.connect(*both)
    bench.equal([each.probe_state for each in client.candidates], ["succeeded"] * 2, "the probes")
    bench.equal(client.transport, client.candidates[0].transport, "the transport in use")
    usual = nnrp.Probe(3, 3, 100, 10)
    for worse in (
        nnrp.Probe(3, 2, 999, 1),
        nnrp.Probe(3, 3, 99, 1),
        nnrp.Probe(3, 3, 100, 11),
        "lost",
    ):
        probes = {Transport.TCP: usual, Transport.QUIC: worse}
        best = routes.rank(routes.assess(both), probes, nnrp.Policy.PREFER_QUIC)[0]
        bench.equal(best.transport, Transport.TCP, f"the choice over {worse}")


@checks.add("l1.session.open_ack.fixed_metadata.validation")
async def open_ack(bench: Bench) -> None:
    route = await bench.serve(limits=nnrp.Limits(resume_window=0))
    peer, asked = Peer(await open_channel(route), bench), opening(3)
    await peer.greet()
    await peer.send(replace(asked, meta=replace(asked.meta, session_flags=1)))
    terms = (await peer.expect(MessageType.SESSION_OPEN_ACK)).meta
    bench.equal(terms.granted_operation_credit, 3, "the credit")
    bench.equal(terms.session_flags_ack, 0, "the flags of a server that cannot resume")
    with bench.refused(ErrorCode.PROFILE_UNSUPPORTED):
        await (await bench.connect(route)).open_session(profile=9)


@checks.add("l1.session.close.state_machine.validation")
async def draining(bench: Bench) -> None:
    may_end = asyncio.Event()

    async def finish_later(request: nnrp.Request) -> bytes:
        await may_end.wait()
        return b"done"

    peer = Peer(await open_channel(await bench.serve(finish_later)), bench)
    session_id = (await peer.open_session()).session_id
    await peer.send(
        Packet(MessageType.FRAME_SUBMIT, wire.FrameSubmit(operation_id=9), b"", session_id, 1),
        Packet(
            MessageType.SESSION_CLOSE, wire.SessionClose(drain_timeout_ms=60_000), b"", session_id
        ),
    )
    first = await peer.expect(MessageType.SESSION_CLOSE_ACK)
    bench.equal(first.meta.close_status, CloseStatus.DRAINING, "the first answer")
    may_end.set()
    await peer.expect(MessageType.RESULT_PUSH)
    last = await peer.expect(MessageType.SESSION_CLOSE_ACK)
    closed = wire.SessionCloseAck(CloseStatus.CLOSED, 9)
    bench.equal((last.session_id, last.meta), (session_id, closed), "the last answer")


@checks.add(
    "l1.connection.session_container.parallel_open.validation",
    "l1.session.close.sibling_survival.validation",
)
async def siblings(bench: Bench) -> None:
    client = await bench.connect()
    full, other = await asyncio.gather(*(client.open_session(max_in_flight=1) for _ in range(2)))
    bench.expect(full.id != other.id, "an id for each session", full.id)
    await full.submit(WAIT)
    await bench.echoes(other)
    await full.aclose()
    await bench.echoes(other)


@checks.add("l1.connection.close.session_cascade.validation")
async def cascade(bench: Bench) -> None:
    sessions: list[nnrp.ServerSession] = []
    peer = Peer(await open_channel(await bench.serve(on_session=sessions.append)), bench)
    await peer.open_session()
    await peer.send(opening(1))
    await peer.expect(MessageType.SESSION_OPEN_ACK)
    await peer.send(Packet(MessageType.CLOSE))
    with bench.raises(nnrp.ConnectionClosedError, "the end, with no close for each session"):
        await peer.receive("the end")
    bench.equal(len(sessions), 2, "the number of sessions")
    for session in sessions:
        with bench.raises(nnrp.ConnectionClosedError, "the session to have ended"):
            await session.grant(1)


async def _interrupted(bench: Bench, window: float = 60) -> tuple[nnrp.Client, nnrp.Ticket]:
    """A new connection, and the ticket of a session that lost its own after operation 7."""
    opened: list[nnrp.ServerSession] = []
    route = await bench.serve(on_session=opened.append, limits=nnrp.Limits(resume_window=window))
    lost = await bench.connect(route)
    session = await lost.open_session(resumable=True)
    await (await session.submit(b"early", operation_id=7)).result()
    ticket = bench.present(session.ticket, "a ticket")
    lost.abort()
    with bench.raises(nnrp.NnrpError, "the server to notice the loss"):
        await opened[0].next_control()
    return await bench.connect(route), ticket


@checks.add("l1.session.resume.from_operation.validation")
async def resume(bench: Bench) -> None:
    client, ticket = await _interrupted(bench)
    session = await client.open_session(ticket=ticket)
    operation = await session.submit(b"late")
    bench.equal((session.id, operation.id), (ticket.session_id, 8), "the session and its operation")
    bench.equal(bytes((await operation.result()).body), b"late", "the result")
    route = nnrp.Route(client.url)
    ticket = bench.present(session.ticket, "a new ticket")
    client.abort()
    peer, asked = Peer(await open_channel(route), bench), opening(1)
    await peer.greet()
    meta = replace(
        asked.meta,
        requested_session_id=session.id,
        session_flags=1,
        resume_token_bytes=len(ticket.token),
    )
    await peer.send(replace(asked, meta=meta, body=ticket.token))
    terms = (await peer.expect(MessageType.SESSION_OPEN_ACK)).meta
    bench.equal(terms.session_status, wire.SessionStatus.RESUMED, "the status")


@checks.add("l1.session.resume.rejected.validation")
async def resume_rejected(bench: Bench) -> None:
    client, ticket = await _interrupted(bench)
    for wrong in (replace(ticket, token=bytes(24)), replace(ticket, session_id=99)):
        with bench.refused(ErrorCode.RESUME_REJECTED):
            await client.open_session(ticket=wrong)
    client, ticket = await _interrupted(bench, window=0.001)
    await asyncio.sleep(0.01)
    with bench.refused(ErrorCode.RESUME_REJECTED):
        await client.open_session(ticket=ticket)
