"""The metrics of a cluster and of its workers."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from moorage.core.errors import StoreError
from moorage.core.records import TurnInfo
from moorage.store.postgres.database import Database
from moorage.store.postgres.queue import backlog

_TURN_SECONDS = (0.05, 0.25, 1, 2.5, 5, 15, 30, 60, 180, 600, 1800)


class Backlog(Collector):
    """The same on every node. It is left out while the database is away."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with suppress(StoreError):
            turns, jobs = backlog(self._database)
            yield GaugeMetricFamily("moorage_turns_due", "Turns that run or wait to.", turns)
            yield GaugeMetricFamily("moorage_jobs_waiting", "Workspaces with no worker yet.", jobs)


class TurnMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._turns = Counter(
            "moorage_turns",
            "Turns ended or paused here.",
            ["kind", "state"],
            registry=registry,
        )
        self._seconds = Histogram(
            "moorage_turn_seconds", "How long they ran.", buckets=_TURN_SECONDS, registry=registry
        )
        self.setbacks = Counter(
            "moorage_setbacks",
            "Workspaces left for later by a failure.",
            ["code"],
            registry=registry,
        )

    def add(self, turn: TurnInfo, seconds: float) -> None:
        self._turns.labels(turn.kind, turn.state).inc()
        self._seconds.observe(seconds)
