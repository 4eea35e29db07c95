"""Getting a request to whoever has the lease, and its result or its error back."""

import asyncio
import operator
import time
from contextlib import AsyncExitStack
from functools import cache, reduce
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from moorage.core import errors
from moorage.core.cluster import SharedWorkspace
from moorage.core.errors import ConflictError, LeaseError, MoorageError
from moorage.core.file_conflict import FileConflict
from moorage.runtime.cluster.branch_runtimes import BranchRuntimes
from moorage.runtime.cluster.request_branch import branch_of
from moorage.runtime.control.requests import (
    Control,
    ListJobs,
    Request,
    StartAgent,
    StartCommand,
    StopJob,
)
from moorage.runtime.control.router import Router
from moorage.runtime.control.turn_handle import TurnSegment
from moorage.runtime.lease import SharedLease

R = TypeVar("R")

_RETRY_SECONDS = 0.01
# A process that runs its own turns has their model, their output and their jobs to itself.
_OWN_WORK = (StartAgent, StartCommand, ListJobs, StopJob)


class _Failure(Struct, frozen=True):
    code: str
    cause: str
    remedy: str
    paths: tuple[str, ...] = ()
    files: tuple[FileConflict, ...] = ()


class _Reply(Struct, frozen=True):
    result: msgspec.Raw = msgspec.Raw(b"null")
    failure: _Failure | None = None


class ClusterRouter(Router):
    """Only the holder of the lease may write, and that may be a worker on another machine."""

    def __init__(
        self,
        control: Control,
        shared: SharedWorkspace,
        lease: SharedLease,
        lease_wait: float,
        branches: BranchRuntimes,
    ) -> None:
        super().__init__(control)
        self._shared = shared
        self._lease = lease
        self._lease_wait = lease_wait
        self._branches = branches

    async def submit(self, request: Request[R]) -> R:
        if not self._shared.branch and (name := await branch_of(request, self._control)):
            async with self._branches.using(name) as runtime:
                return await runtime.router.submit(request)
        if self._shared.role != "front" and type(request) in _OWN_WORK:
            return await super().submit(request)
        deadline = time.monotonic() + self._lease_wait
        while True:
            async with AsyncExitStack() as stack:
                try:
                    await stack.enter_async_context(self._lease.held(wait=0))
                except LeaseError:
                    if time.monotonic() > deadline:
                        raise
                else:
                    return await super().submit(request)
            if (reply := await self._shared.mailbox.ask(msgspec.json.encode(request))) is not None:
                return _result(request, reply)
            await asyncio.sleep(_RETRY_SECONDS)

    async def answer(self, request: bytes) -> bytes:
        """Carry out a request from another machine."""
        try:
            result = await super().submit(_decoded(request))
        except MoorageError as error:
            details = (error.paths, error.files) if isinstance(error, ConflictError) else ((), ())
            reply = _Reply(failure=_Failure(error.code, error.cause, error.remedy, *details))
        else:
            result = replace(result, run=None) if isinstance(result, TurnSegment) else result
            reply = _Reply(msgspec.Raw(msgspec.json.encode(result)))
        return msgspec.json.encode(reply)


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


def _result(request: Request[R], data: bytes) -> R:
    reply = msgspec.json.decode(data, type=_Reply)
    if (failure := reply.failure) is None:
        result: R = msgspec.json.decode(
            reply.result, type=get_type_hints(request.carry_out)["return"]
        )
        return result
    if failure.code == ConflictError.code:
        raise ConflictError(failure.cause, failure.remedy, failure.paths, failure.files)
    kinds = (kind for kind in vars(errors).values() if getattr(kind, "code", None) == failure.code)
    raise next(kinds, MoorageError)(failure.cause, failure.remedy)
