"""Operations on a session's background jobs."""

from moorage.core.results import BashResult
from moorage.gateways.api.operations import SESSION, Call, Operations
from moorage.runtime.jobs import JobInfo

operations = Operations()


@operations.add("GET", SESSION + "/jobs")
async def list_jobs(call: Call) -> list[JobInfo]:
    """List the background jobs that this server has run for the session, oldest first."""
    return (await call.session()).jobs()


@operations.add("POST", SESSION + "/jobs/{job}/stop")
async def stop_job(call: Call) -> BashResult:
    """End a job. Its changes are then judged like any command's."""
    session = await call.session()
    return await session.stop_job(call.number("job"))
