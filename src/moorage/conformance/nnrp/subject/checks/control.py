"""The checks of an operation's life, and of the packets that steer it."""

import asyncio
import time

from moorage.conformance.nnrp.subject.checks.bench import WAIT, Bench, Checks, echo_or_wait
from moorage.conformance.nnrp.subject.target import hold
from moorage.conformance.nnrp.wire.peer import Peer
from moorage.protocols import nnrp
from moorage.protocols.nnrp import wire
from moorage.protocols.nnrp.raw import open_channel
from moorage.protocols.nnrp.state import encode_tokens
from moorage.protocols.nnrp.wire import CancelScope, DropReason, MessageType, Packet, Stage
from moorage.protocols.nnrp.wire import OperationState as State

checks = Checks()


@checks.add(
    "l1.operation.lifecycle.progression.validation",
    "l1.operation.lifecycle.waiting_tool.validation",
)
async def progression(bench: Bench) -> None:
    turns = asyncio.Semaphore(0)

    async def in_steps(request: nnrp.Request) -> bytes:
        for stage in (Stage.EXECUTING, Stage.WAITING_DEPENDENCY, Stage.EXECUTING):
            await request.progress(stage=stage, data=b'{"tool": "lookup"}')
            await turns.acquire()
        await request.partial(b"so far")
        await turns.acquire()
        return b"all"

    operation = await (await bench.session(in_steps)).submit(b"go")
    states = [operation.state]
    async for _ in operation:
        states.append(operation.state)
        turns.release()
    waiting = [State.RUNNING, State.WAITING_TOOL, State.RUNNING]
    expected = [State.ACCEPTED, *waiting, State.PARTIAL, State.COMPLETED]
    bench.equal([*states, operation.state], expected, "the states")


@checks.add("l1.operation.lifecycle.terminal_resolution.validation")
async def endings(bench: Bench) -> None:
    async def fail_on_request(request: nnrp.Request) -> nnrp.Payload:
        if request.payload.body == b"fail":
            raise nnrp.RefusedError(wire.ErrorCode.INTERNAL_ERROR, "As asked.")
        return await echo_or_wait(request)

    session = await bench.session(fail_on_request)
    operations = [await session.submit(body) for body in (WAIT, WAIT, b"fail", b"echo")]
    operations[0].cancel()
    operations[1].supersede(operations[3])
    await asyncio.gather(*(each.result() for each in operations), return_exceptions=True)
    expected = [State.CANCELLED, State.SUPERSEDED, State.FAILED, State.COMPLETED]
    bench.equal([each.state for each in operations], expected, "the endings")


@checks.add("l1.operation.cancel_scope.validation")
async def cancel_scopes(bench: Bench) -> None:
    client = await bench.connect()
    outsider = await (await client.open_session()).submit(WAIT, group="a")
    for scope, reached in zip(CancelScope, ([0], [0, 1, 2], [0, 3], [0, 1, 2, 3, 4]), strict=True):
        session = await client.open_session()
        root = await session.submit(WAIT, group="a")
        child = await session.submit(WAIT, parent=root)
        grandchild = await session.submit(WAIT, parent=child)
        operations = [root, child, grandchild, *[await session.submit(WAIT, group=g) for g in "ab"]]
        root.cancel_all(scope)
        for index in reached:
            async with bench.dropped(DropReason.PEER_CANCELLED):
                await operations[index].result()
        await bench.echoes(session)
        cancelled = [i for i, each in enumerate(operations) if each.state is State.CANCELLED]
        bench.equal(cancelled, reached, f"the reach of {scope.name}")
    bench.equal(outsider.state, State.ACCEPTED, "another session's operation")


@checks.add("l1.control.cancel-abort")
async def cancel_and_abort(bench: Bench) -> None:
    session = await bench.session(hold)
    cancelled, aborted = await session.submit(WAIT), await session.submit(WAIT)
    cancelled.cancel()
    async with bench.dropped(DropReason.PEER_CANCELLED):
        await cancelled.result()
    bench.present(session.trace, "the trace of the cancellation")
    aborted.abort()
    async with bench.dropped(DropReason.PEER_CANCELLED):
        await aborted.result()


@checks.add("l1.control.priority-deadline")
async def priority_and_deadline(bench: Bench) -> None:
    started = []

    async def record(request: nnrp.Request) -> nnrp.Payload:
        started.append(bytes(request.payload.body))
        return await echo_or_wait(request)

    client = await bench.connect(await bench.serve(record, limits=nnrp.Limits(running=1)))
    session = await client.open_session()
    stale, usual, urgent = [await session.submit(body) for body in (WAIT, b"usual", b"urgent")]
    urgent.prioritize(wire.Priority.INTERACTIVE)
    stale.expire_at(time.time() - 1)
    async with bench.dropped(DropReason.SUPERSEDED):
        await stale.result()
    await usual.result()
    bench.equal(started, [WAIT, b"urgent", b"usual"], "the order of work")
    async with bench.dropped(DropReason.DEADLINE_EXPIRED):
        await session.call(WAIT, timeout=0.01)


@checks.add("l1.control.progress-backpressure")
async def backpressure(bench: Bench) -> None:
    async def stream(request: nnrp.Request) -> bytes:
        await request.session.next_control(MessageType.CREDIT_UPDATE)
        await request.progress(0.5)
        for word in (b"one", b"two"):
            await request.partial(word)
        return b"done"

    peer = Peer(await open_channel(await bench.serve(stream)), bench)
    session_id = (await peer.open_session()).session_id
    one_more = wire.Pressure(9, 1, flags=wire.PressureScope.OPERATION)
    credit = Packet(MessageType.CREDIT_UPDATE, one_more, b"", session_id, 1)
    submit = Packet(MessageType.FRAME_SUBMIT, wire.FrameSubmit(operation_id=9), b"", session_id, 1)
    await peer.send(submit, credit)
    bench.equal((await peer.expect(MessageType.PROGRESS)).meta.percent_x100, 5000, "the progress")
    await peer.expect(MessageType.PARTIAL_RESULT)
    await peer.send(Packet(MessageType.PING))
    await peer.expect(MessageType.PONG)  # A server that ignored the credit would have sent more.
    await peer.send(credit)
    bench.equal((await peer.expect(MessageType.PARTIAL_RESULT)).body, b"two", "the second part")
    await peer.expect(MessageType.RESULT_PUSH)


@checks.add("l1.control.capability-costs")
async def capability_costs(bench: Bench) -> None:
    session, kind = await bench.session(), MessageType.CAPABILITY_NEGOTIATION
    offered, known = encode_tokens(["object.cost", "other"]), encode_tokens(["object.cost"])
    await session.send(kind, wire.Capability(2, 2, 3, 4, 500, 60, len(offered), 2), offered)
    answer = await session.next_control(kind)
    expected = wire.Capability(2, 1, 3, 4, 500, 60, len(known), 2)
    bench.equal((answer.meta, answer.body), (expected, known), "the answer")


@checks.add("l1.control.route-execution-hint")
async def hints(bench: Bench) -> None:
    client, server = await bench.both_ends()
    hint = wire.RouteHint((await client.submit(WAIT)).id, 5, 6, 4, body_bytes=3)
    for kind in (MessageType.ROUTE_HINT, MessageType.EXECUTION_HINT):
        await client.send(kind, hint, b"gpu")
        heard = await server.next_control(kind)
        bench.equal((heard.meta, heard.body), (hint, b"gpu"), kind.name)


@checks.add("l1.control.degrade-budget")
async def degrade_and_budget(bench: Bench) -> None:
    async def report_budget(request: nnrp.Request) -> bytes:
        await request.session.send(MessageType.DEGRADE_PROFILE, wire.Capability(1, limit_units=5))
        return (request.budget or wire.Budget()).encode()

    session = await bench.session(report_budget)
    await session.send(MessageType.BUDGET_UPDATE, wire.Budget(0, 10, 20, 30, 40, flags=1))
    await session.send(MessageType.BUDGET_UPDATE, wire.Budget(0, 1, 2, 3, 4, flags=2))
    budget = wire.Budget.decode((await session.call(b"go")).body)
    bench.equal(budget, wire.Budget(0, 11, 22, 33, 44), "the budget")
    offer = await session.next_control(MessageType.DEGRADE_PROFILE)
    bench.equal(offer.meta, wire.Capability(1, limit_units=5), "the cheaper profile")
