"""Operations on a session's background jobs."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from moorage.core.results import BashResult
from moorage.gateways.api.operations import SESSION, Call, Operations
from moorage.runtime.transaction.jobs import JobInfo

operations = Operations()


class LogLength(Struct, forbid_unknown_fields=True):
    """`tail` is how many of the last characters of each log to give."""

    tail: Annotated[int, Meta(ge=1)] = 1 << 20


@operations.add("GET", SESSION + "/jobs")
async def list_jobs(call: Call, query: LogLength) -> list[JobInfo]:
    """List the session's background jobs that this server or its worker has, oldest first."""
    jobs = await (await call.session()).jobs()
    return [replace(job, log=job.log[-query.tail :]) for job in jobs]


@operations.add("POST", SESSION + "/jobs/{job}/stop", needs=("run",))
async def stop_job(call: Call) -> BashResult:
    """End a job. Its changes are then judged like any command's."""
    session = await call.session()
    return await session.stop_job(call.number("job"))
