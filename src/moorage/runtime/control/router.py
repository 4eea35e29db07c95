"""Getting an order to whoever has the lease, and its result or its error back."""

import asyncio
import operator
import time
from contextlib import AsyncExitStack
from functools import cache, partial, reduce
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from moorage.core import errors
from moorage.core.cluster import SharedWorkspace
from moorage.core.errors import ConflictError, LeaseError, MoorageError
from moorage.runtime.control.requests import (
    Cancel,
    ListJobs,
    Request,
    StartAgent,
    StartCommand,
    StopJob,
)
from moorage.runtime.control.scheduler import Engine
from moorage.runtime.control.turn_handle import Turn, TurnSegment

R = TypeVar("R")

_RETRY_SECONDS = 0.01
# A process that runs its own turns has their model, their output and their jobs to itself.
_OWN_WORK = (StartAgent, StartCommand, ListJobs, StopJob)


class _Failure(Struct, frozen=True):
    code: str
    cause: str
    remedy: str
    paths: tuple[str, ...] = ()


class _Reply(Struct, frozen=True):
    result: msgspec.Raw = msgspec.Raw(b"null")
    failure: _Failure | None = None


async def submit(engine: Engine, order: Request[R]) -> R:
    shared = engine.shared
    if shared is None or (shared.role != "front" and isinstance(order, _OWN_WORK)):
        return await order.carry_out(engine)
    return await _find_the_holder(engine, shared, order)


async def start(engine: Engine, order: Request[TurnSegment]) -> Turn:
    """Submit an order that sets a turn going, and return the handle of that turn."""
    segment = await submit(engine, order)
    if run := segment.run:
        return Turn(engine.store, segment, partial(run.token.cancel, "cancelled"))
    cancel = Cancel(segment.session, segment.turn)
    return Turn(engine.store, segment, lambda: engine.keep(submit(engine, cancel)))


async def answer(engine: Engine, request: bytes) -> bytes:
    """Carry out an order from another machine."""
    try:
        result = await _decoded(request).carry_out(engine)
    except MoorageError as error:
        paths = error.paths if isinstance(error, ConflictError) else ()
        reply = _Reply(failure=_Failure(error.code, error.cause, error.remedy, paths))
    else:
        result = replace(result, run=None) if isinstance(result, TurnSegment) else result
        reply = _Reply(msgspec.Raw(msgspec.json.encode(result)))
    return msgspec.json.encode(reply)


async def _find_the_holder(engine: Engine, shared: SharedWorkspace, order: Request[R]) -> R:
    deadline = time.monotonic() + engine.limits.lease_wait
    while True:
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(engine.lease.held(wait=0))
            except LeaseError:
                if time.monotonic() > deadline:
                    raise
            else:
                return await order.carry_out(engine)
        if (reply := await shared.mailbox.ask(msgspec.json.encode(order))) is not None:
            return _result(order, reply)
        await asyncio.sleep(_RETRY_SECONDS)


def _decoded(request: bytes) -> Request[Any]:
    try:
        return _decoder().decode(request)
    except msgspec.DecodeError as error:
        raise errors.StateError(
            f"The worker does not understand this request: {error}.",
            "Finish upgrading the cluster.",
        ) from error


@cache
def _decoder() -> msgspec.json.Decoder[Request[Any]]:
    return msgspec.json.Decoder(reduce(operator.or_, Request.__subclasses__()))


def _result(order: Request[R], data: bytes) -> R:
    reply = msgspec.json.decode(data, type=_Reply)
    if (failure := reply.failure) is None:
        result: R = msgspec.json.decode(
            reply.result, type=get_type_hints(order.carry_out)["return"]
        )
        return result
    if failure.code == ConflictError.code:
        raise ConflictError(failure.cause, failure.remedy, failure.paths)
    kinds = (kind for kind in vars(errors).values() if getattr(kind, "code", None) == failure.code)
    raise next(kinds, MoorageError)(failure.cause, failure.remedy)
