"""Scheduling workspaces with procrastinate.

A job says only "advance this workspace, or this branch of it, from its log". The log says what is
due and the lease says who may do it, so a job that is lost is made again by the sweep, and a
doubled one does nothing.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any, LiteralString, TypeVar

import procrastinate
import psycopg
from procrastinate.connector import Notify
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.sql import queries
from psycopg_pool import AsyncConnectionPool

from moorage.core.errors import StoreError
from moorage.store.postgres.database import Database, is_passing

T = TypeVar("T")

_TASK = "moorage.advance"
_PAUSE = 0.25
_STALLED_LEASES = 40

_log = logging.getLogger("moorage.worker")


def schedule(database: Database, workspace: str, branch: str) -> None:
    """This blocks. The folder, and each branch, has at most one job that waits."""
    lock = f"{workspace}/{branch}"
    with database.connection() as connection:
        job = _deferring().configure_task(_TASK, queueing_lock=lock, connection=connection)
        try:
            job.defer(workspace=workspace, branch=branch)
        except AlreadyEnqueued:
            pass
        except ConnectorException as error:
            raise StoreError(f"Could not schedule the workspace: {error.__cause__}") from error


def backlog(database: Database) -> tuple[int, int]:
    """How many turns are due, and how many jobs wait for a worker. This blocks."""
    query = """SELECT (SELECT count(*) FROM turns WHERE is_due),
        (SELECT count(*) FROM procrastinate_jobs WHERE status = 'todo')"""
    [(turns, jobs)] = database.rows(query, patience=1)
    return turns, jobs


async def work(
    database: Database, advance: Callable[[str, str | None], Awaitable[None]], concurrency: int
) -> None:
    """Take jobs until cancelled, and then wait for those that have begun."""

    async def configure(connection: psycopg.AsyncConnection[Any]) -> None:
        await connection.set_autocommit(True)
        await connection.execute(database.setup)

    # procrastinate's own pool would spend four round trips on each statement.
    pool = AsyncConnectionPool(
        kwargs=database.parameters,
        configure=configure,
        min_size=1,
        max_size=3,
        open=False,
        timeout=1,
        reconnect_timeout=0.2,
    )
    app = procrastinate.App(connector=_PatientConnector())

    @app.task(name=_TASK)
    async def advance_workspace(workspace: str, branch: str = "") -> None:
        await advance(workspace, branch or None)

    lease = database.config.lease
    async with pool, app.open_async(pool):
        sweeping = asyncio.create_task(_keep_sweeping(database, app))
        try:
            while True:  # It stops by itself if it was paused for long, and struck off meanwhile.
                with suppress(ConnectorException):
                    await app.run_worker_async(
                        concurrency=concurrency,
                        delete_jobs="always",
                        install_signal_handlers=False,
                        fetch_job_polling_interval=min(1, lease / 6),
                        update_heartbeat_interval=lease,
                        stalled_worker_timeout=lease * _STALLED_LEASES,
                    )
                _log.warning("The queue stopped giving jobs, so this worker joins it afresh.")
                await asyncio.sleep(1)
        finally:
            sweeping.cancel()


async def _keep_sweeping(database: Database, app: procrastinate.App) -> None:
    lease = database.config.lease
    while True:
        try:
            await database.run(partial(_sweep, database))
            manager = app.job_manager
            for job in await manager.get_stalled_jobs(seconds_since_heartbeat=lease * 4):
                await manager.finish_job(job, procrastinate.jobs.Status.FAILED, delete_job=True)
        except (StoreError, ConnectorException) as error:
            _log.warning("Could not look for abandoned turns: %s", error)
        await asyncio.sleep(lease / 4)


def _sweep(database: Database) -> None:
    """Schedule each turn that is due and has nobody at work on it, and clear up."""
    abandoned = """SELECT DISTINCT workspace, branch
        FROM turns JOIN leases USING (workspace, branch)
        WHERE is_due AND until < now() AND NOT EXISTS (SELECT FROM procrastinate_jobs
            WHERE queueing_lock = workspace || '/' || branch AND status = 'todo')"""
    for workspace, branch in database.rows(abandoned):
        schedule(database, workspace, branch)
    database.rows("DELETE FROM requests WHERE at < now() - interval '1 day'")
    database.rows("DELETE FROM attendants WHERE until < now()")


@cache
def _deferring() -> procrastinate.App:
    """It is never opened, since each call brings its connection."""
    return procrastinate.App(connector=procrastinate.SyncPsycopgConnector())


class _PatientConnector(procrastinate.PsycopgConnector):
    """procrastinate's worker stops at the first lost connection. This waits out a restart."""

    async def execute_query_async(self, query: LiteralString, **arguments: Any) -> None:
        try:
            await self._patiently(partial(super().execute_query_async, query, **arguments))
        except ConnectorException as error:
            # The sweep finishes the jobs of a silent worker, which may then wake and do so too.
            is_gone = isinstance(error.__cause__, psycopg.errors.RaiseException)
            if not (is_gone and query == queries["finish_job"]):
                raise

    async def execute_query_one_async(
        self, query: LiteralString, **arguments: Any
    ) -> dict[str, Any]:
        attempt = partial(super().execute_query_one_async, query, **arguments)
        return dict(await self._patiently(attempt))

    async def execute_query_all_async(
        self, query: LiteralString, **arguments: Any
    ) -> list[dict[str, Any]]:
        return list(
            await self._patiently(partial(super().execute_query_all_async, query, **arguments))
        )

    async def listen_notify(self, on_notification: Notify, channels: Iterable[str]) -> None:
        await self._patiently(partial(super().listen_notify, on_notification, list(channels)))

    async def _patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await attempt()
            except ConnectorException as error:
                cause = error.__cause__
                if not (isinstance(cause, psycopg.Error) and is_passing(cause)):
                    raise
            await asyncio.sleep(_PAUSE)
