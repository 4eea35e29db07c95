"""Connections to Postgres: pooled, patient through a restart, and with failures explained.

Everything but `run` blocks. Within a transaction, all that a thread asks for is part of it.
"""

import asyncio
import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from moorage.core.errors import OutageError, StoreError, UsageError
from moorage.core.records import new_id
from moorage.core.text import valid_text
from moorage.store.postgres.config import ClusterConfig

T = TypeVar("T")
Row = tuple[Any, ...]

_CONNECTIONS = 8
_PAUSE = 0.05
_PATIENCE_OF_THE_LOOP = 1.0
# Connection exceptions, a transaction that lost a race or sat idle, too many clients, shutdown.
_PASSING_STATES = ("08", "40", "25P03", "53300", "57P")
_REMEDY = "Check that it is running, and that MOORAGE_STORE is right."

logging.getLogger("psycopg").addHandler(logging.NullHandler())  # Failures are raised instead.


class _Thread(threading.local):
    transaction: psycopg.Connection[Row] | None = None
    waited = 0.0
    """For how long the work in hand had to wait for this thread."""


class Database:
    def __init__(self, config: ClusterConfig) -> None:
        self.config = config
        given = _read_url(config.store)
        self.place = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        self.parameters: dict[str, Any] = _parameters(config, given)
        self.setup = _setup(config)
        """Run this first on each new connection."""
        self._thread = _Thread()
        self._outage: str | None = None
        self._is_leaving = False
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "moorage-postgres")
        self._pool = ConnectionPool(
            kwargs={**self.parameters, "autocommit": True},
            configure=self._configure,
            min_size=1,
            max_size=_CONNECTIONS,
            open=False,
            reconnect_timeout=0.2,  # Its own pauses grow long. Each new request tries afresh.
        )

    def open(self) -> None:
        self._pool.open()

    def stop_waiting(self) -> None:
        """From now on an outage is not waited out, as the process is about to end."""
        self._is_leaving = True

    def close(self) -> None:
        self.stop_waiting()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._pool.close(timeout=1)

    async def run(self, work: Callable[[], T]) -> T:
        """Do brief blocking work in a thread. If the caller is cancelled, it may still be done."""
        asked_at = time.monotonic()

        def timed() -> T:
            self._thread.waited = time.monotonic() - asked_at
            return work()

        return await asyncio.get_running_loop().run_in_executor(self._threads, timed)

    def rows(self, query: str, *values: object, patience: float | None = None) -> list[Row]:
        """One statement. Outside a transaction it may be sent twice, which must do no harm."""
        # Postgres refuses NUL or a lone surrogate in text, and no stored name has one.
        safe = [valid_text(v).replace("\0", "\ufffd") if isinstance(v, str) else v for v in values]
        if connection := self._thread.transaction:
            return _execute(connection, query, safe)
        # Time in the queue counts, or in an outage each would wait for all that came before it.
        left = self._patience(patience) - self._thread.waited
        if self._outage and self._thread.waited > (1 if self._is_leaving else self.config.lease):
            raise OutageError(self._outage, _REMEDY)
        deadline = time.monotonic() + left
        with self._explained():
            while True:
                try:
                    found, self._outage = self._pooled(query, safe), None
                    return found
                except psycopg.Error as error:
                    if not is_passing(error):
                        raise
                    self._outage = self.explain(error).cause
                    if self._is_leaving or time.monotonic() > deadline:
                        raise
                    time.sleep(_PAUSE)

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[None]:
        """It has a connection of its own, and is not tried again. A `snapshot` may last long."""
        if self._thread.transaction:
            yield
            return
        with self._explained(), psycopg.connect(**self.parameters, autocommit=True) as connection:
            self._configure(connection)
            connection.autocommit = False
            if snapshot:
                connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
                connection.execute("SET idle_in_transaction_session_timeout = 0")
            self._thread.transaction = connection
            try:
                yield
            finally:
                self._thread.transaction = None

    @contextmanager
    def connection(self) -> Iterator[psycopg.Connection[Row]]:
        """One from the pool, for a library that sends its own statements."""
        with self._explained(), self._pool.connection(timeout=1) as connection:
            yield connection

    def stream(self, query: str, *values: object) -> Iterator[Row]:
        """In a transaction: any number of rows, in bounded memory."""
        assert self._thread.transaction is not None
        with self._thread.transaction.cursor(new_id("rows"), binary=True) as cursor:
            cursor.execute(query, values)
            yield from cursor

    def copy(self, target: str, rows: Iterable[Sequence[object]]) -> None:
        """In a transaction: add rows to `table (columns)`. Reading `rows` must send no query."""
        assert self._thread.transaction is not None
        with self._thread.transaction.cursor().copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def _configure(self, connection: psycopg.Connection[Row]) -> None:
        connection.execute(self.setup)

    def _pooled(self, query: str, values: Sequence[object]) -> list[Row]:
        connection = self._pool.getconn(timeout=0.5)
        try:
            return _execute(connection, query, values)
        finally:
            self._pool.putconn(connection)

    def _patience(self, given: float | None) -> float:
        if given is not None:
            return given
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return self.config.lease
        return _PATIENCE_OF_THE_LOOP

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self.explain(error) from error

    def explain(self, error: psycopg.Error) -> StoreError:
        reason = " ".join(str(error).split("\n")[0].split()).rstrip(".")
        where = f"Postgres at {self.place}" if self.place else "Postgres"
        if not is_passing(error):
            return StoreError(f"{where} refused a request: {reason}.")
        reason = "no answer" if isinstance(error, PoolTimeout) else reason
        return OutageError(f"Could not reach {where}: {reason}.", _REMEDY)


def is_passing(error: psycopg.Error) -> bool:
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_PASSING_STATES)


def _execute(
    connection: psycopg.Connection[Row], query: str, values: Sequence[object]
) -> list[Row]:
    cursor = connection.execute(query, values or None, binary=bool(values))
    return cursor.fetchall() if cursor.rownumber is not None else []


def _read_url(url: str) -> dict[str, Any]:
    # A bare `/` or `@` would put part of the password in the host, which errors name.
    if not re.search("[/@].*@", url.partition("://")[2].partition("?")[0]):
        with suppress(psycopg.Error, UnicodeError):  # Its message would repeat the password.
            return conninfo_to_dict(url)
    raise UsageError(
        "MOORAGE_STORE is not a valid Postgres URL.",
        "Percent-encode any special character in the password.",
    )


def _setup(config: ClusterConfig) -> str:
    """These are not start-up options, because PgBouncer refuses or drops those."""
    settings = {
        "search_path": config.schema,
        "default_transaction_isolation": "'read committed'",
        # A process that is paused inside a transaction must not keep its locks.
        "idle_in_transaction_session_timeout": int(config.lease * 1000),
    }
    return "; ".join(f"SET {name} = {value}" for name, value in settings.items())


def _parameters(config: ClusterConfig, given: dict[str, Any]) -> dict[str, Any]:
    defaults = {
        "application_name": "moorage",
        "connect_timeout": 5,
        "keepalives_idle": max(1, int(config.lease / 3)),
        "keepalives_interval": 1,
        "tcp_user_timeout": int(config.lease * 1000),
    }
    return defaults | given | {"client_encoding": "utf8"}
