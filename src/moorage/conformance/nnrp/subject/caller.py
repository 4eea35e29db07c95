"""Moorage as the client that the kit's own cases judge."""

import asyncio
import time
from collections.abc import Callable

import msgspec

from moorage.conformance.nnrp.cases.client_driver import Outcome, Task, counting
from moorage.protocols import nnrp
from moorage.protocols.nnrp.wire import MessageType, Profile, SessionPatch


async def call(url: str, task: Task, say: Callable[[bytes], object]) -> None:
    """`say` gets each line of the report."""
    say(msgspec.json.encode(task))
    async with await nnrp.connect(url, *task.routes) as client:
        profile = Profile.TENSOR if task.tensors else Profile.TOKEN
        session = await client.open_session(profile=profile, resumable=task.resume)
        if task.patch_mask:
            await session.patch(SessionPatch(patch_mask=task.patch_mask))
        await _work(session, task, say)
    if task.resume:
        async with await nnrp.connect(url) as client:
            await _work(await client.open_session(ticket=session.ticket), Task(requests=1), say)


async def _work(session: nnrp.Session, task: Task, say: Callable[[bytes], object]) -> None:
    async def follow(operation: nnrp.Operation) -> None:
        say(msgspec.json.encode(await _outcome(operation, task)))

    following = []
    try:
        for number in range(task.requests):
            operation = await session.submit(
                _request(task),
                timeout=task.timeout_ms / 1000 or None,
                operation_id=0 if number else task.first_operation_id,
            )
            following.append(asyncio.create_task(follow(operation)))
        if task.drain_ms:
            await session.aclose(drain=task.drain_ms / 1000)
    finally:
        await asyncio.gather(*following)


def _request(task: Task) -> nnrp.Payload:
    if not task.tensors:
        return nnrp.Payload.of_frames(nnrp.Frame.tokens(counting(task.text_bytes) or b"Say hello."))
    return nnrp.Payload.of_tensors(
        *(nnrp.Tensor.of(text.encode(), role=role) for role, text in enumerate(task.tensors, 1))
    )


def _text(result: nnrp.Payload) -> str:
    if result.section_count:
        return " ".join(str(tensor.data, "utf-8") for tensor in result.tensors())
    return "".join(str(frame.data, "utf-8") for frame in result.frames())


def _steer(operation: nnrp.Operation, action: str) -> None:
    match action:
        case "cancel":
            operation.cancel()
        case "abort":
            operation.abort()
        case "prioritize":
            operation.prioritize(0)
        case "expire":
            operation.expire_at(time.time() + 600)


async def _outcome(operation: nnrp.Operation, task: Task) -> Outcome:
    partials: list[str] = []
    try:
        async for packet in operation:
            if packet.type is MessageType.PARTIAL_RESULT:
                partials.append(str(packet.body, "utf-8"))
                _steer(operation, task.on_partial)
        text = _text(await operation.result())
    except nnrp.NnrpError as error:
        dropped = error.reason if isinstance(error, nnrp.DroppedError) else None
        return Outcome(operation.id, tuple(partials), dropped=dropped)
    return Outcome(operation.id, tuple(partials), text)
