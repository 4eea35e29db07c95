"""Two nodes and their workers on a real PostgreSQL and SeaweedFS, with a model that takes time."""

import asyncio
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import httpx2

from benchmarks.measure import Figure, medians, record, report
from moorage.app.assembly import Assembly
from moorage.app.cluster import configured, joined
from moorage.core.progress import ignore_progress
from moorage.core.settings import Settings
from scripts.cluster_servers import Postgres, SeaweedFS
from tests.support.cluster import Fleet, cluster_environ, new_workspace, sql
from tests.support.model_server import ModelServer, Reply, Request, bash, delta, say, stall
from tests.support.server import Server

_SESSIONS = 200
_CONCURRENCY = 8
_TURNS_EACH = 4
_LEASE = 15
_COMMANDS = {"true": "true", "an edit": "echo $RANDOM >>edited"}


def _think(request: Request) -> Reply:
    """Half a second of silence, ten pieces of text in another, and then a command or the end."""
    is_done = request.body["messages"][-1]["role"] == "tool"
    reply = say("Done.") if is_done else bash(_COMMANDS["an edit"])

    def chunks() -> Iterator[str | bytes]:
        time.sleep(0.5)
        for _ in range(10):
            time.sleep(0.05)
            yield delta(content="Some words. ")
        yield from reply.chunks

    return replace(reply, chunks=chunks())


def _processor_seconds(*pids: int) -> float:
    """Of these processes and all below them, dead or alive."""
    total = 0.0
    for pid in pids:
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            children = [
                c
                for t in Path(f"/proc/{pid}/task").glob("*/children")
                for c in t.read_text().split()
            ]
        except OSError:
            continue
        total += sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        total += _processor_seconds(*map(int, children))
    return total


def _clients(nodes: list[Server], count: int) -> list[tuple[Server, str]]:
    chosen = (nodes[number % len(nodes)] for number in range(count))
    return [(node, node.new_session(new_workspace(node))) for node in chosen]


def _turns_a_second(clients: list[tuple[Server, str]], each: int) -> float:
    def work(node: Server, session: str) -> None:
        for _ in range(each):
            node.run(session, "Go", "agent")

    began = time.monotonic()
    with ThreadPoolExecutor(len(clients)) as threads:
        list(threads.map(work, *zip(*clients, strict=True)))
    return len(clients) * each / (time.monotonic() - began)


def scaling(fleet: Fleet, postgres: Postgres) -> None:
    nodes = [fleet.node(), fleet.node()]
    clients, rates, workers = _clients(nodes, _CONCURRENCY * 4), [], []
    for _ in range(2):
        workers.append(fleet.worker("--concurrency", _CONCURRENCY))
        _turns_a_second(clients, len(workers))  # So that the caches are warm.
        parts = {
            "workers": [worker.process.pid for worker in workers],
            "nodes": [node.process.pid for node in nodes],
            "Postgres": [postgres.pid],
        }
        before = {name: _processor_seconds(*pids) for name, pids in parts.items()}
        stored = _stored(fleet)
        rates.append(_turns_a_second(clients, _TURNS_EACH))
    turns = len(clients) * _TURNS_EACH
    detail = f"{rates[1]:.2f} / {rates[0]:.2f} turns a second"
    record(Figure("two workers / one", rates[1] / rates[0], 1.7, at_least=True), detail)
    for name, pids in parts.items():
        spent = (_processor_seconds(*pids) - before[name]) / turns
        record(Figure(f"processor time for a turn: {name}", spent * 1000, unit="ms"))
    for name, first, last in zip(
        ("events", "kB of tables", "kB of WAL"), stored, _stored(fleet), strict=True
    ):
        record(Figure(f"stored for a turn: {name}", float(last - first) / turns))


def _stored(fleet: Fleet) -> tuple[float, ...]:
    query = """SELECT (SELECT count(*) FROM events), pg_database_size(current_database()) / 1e3,
        (pg_current_wal_lsn() - '0/0') / 1e3"""
    return sql(fleet.environ, query)[0]


def many_sessions(fleet: Fleet) -> None:
    nodes = [fleet.node(), fleet.node()]
    workers = [fleet.worker("--concurrency", _SESSIONS // 2) for _ in range(2)]
    clients = _clients(nodes, _SESSIONS)
    for node in nodes:  # Each session's stream needs a connection.
        node.http = node.client(limits=httpx2.Limits(max_connections=None))

    def fails(node: Server, session: str) -> bool:
        turn = node.post(f"{session}/turns", input="Go")
        ends = ("turn.completed", "turn.failed", "turn.interrupted", "turn.cancelled")
        kinds = (event["type"] for event in node.follow(session, turn["first_seq"]))
        return next((kind for kind in kinds if kind in ends), None) != "turn.completed"

    began = time.monotonic()
    with ThreadPoolExecutor(_SESSIONS) as threads:
        failed = sum(threads.map(fails, *zip(*clients, strict=True)))
    detail = f"all ended after {time.monotonic() - began:.1f} s"
    record(Figure(f"failures among {_SESSIONS} sessions at once", failed, 0), detail)
    memory = sum(w.metric(nodes[0], "process_resident_memory_bytes") for w in workers) / 2e6
    record(Figure("memory of a worker, without its sandboxes", memory, unit="MB"))


def dead_worker(fleet: Fleet, model: ModelServer) -> None:
    node, doomed = fleet.node(), fleet.worker()
    model.add(stall("Thinking"))
    node.run(session := node.new_session(), "Go", "agent", until="text.delta")
    fleet.worker()
    while (
        left := sql(fleet.environ, "SELECT until - now() FROM leases")[0][0]
    ).seconds < _LEASE - 1:
        time.sleep(0.05)  # The worst moment to die is just after a renewal.
    doomed.kill()
    began = time.monotonic()
    node.until(session, "turn.resumed")
    seconds = time.monotonic() - began
    detail = f"{seconds:.1f} s, with {left.total_seconds():.1f} s of the lease left"
    record(Figure("a dead worker's turn goes on: leases", seconds / _LEASE, 2), detail)


async def warm_command(top: Path, environ: dict[str, str]) -> None:
    async with joined(configured(environ)) as cluster:
        sessions, workspaces = {}, []
        for name, place in (("postgres", cluster), ("sqlite", None)):
            assembly = Assembly(top / name, Settings(), ignore_progress, place)
            workspaces.append(await assembly.workspace(await assembly.catalog.create("warm")))
            sessions[name] = await workspaces[-1].new_session()
        for what, command in _COMMANDS.items():
            works = {n: lambda s=session, c=command: s.bash(c) for n, session in sessions.items()}
            times = await medians(30, works, burst=5)
            report(f"session.bash, {what}: Postgres / SQLite", *times.values(), 4)
        for workspace in workspaces:
            await workspace.close()


async def warm_command_over_http(fleet: Fleet, top: Path) -> None:
    (folder := top / "alone").mkdir()
    alone = fleet.enter_context(Server(folder, environ={"MOORAGE_HOME": str(top / "home")}))
    nodes, _ = {"cluster": fleet.node(), "sqlite": alone}, fleet.worker()
    sessions = {name: node.new_session() for name, node in nodes.items()}
    streams = {name: node.follow(sessions[name]) for name, node in nodes.items()}

    def run(name: str, command: str) -> None:
        nodes[name].post(f"{sessions[name]}/turns", kind="exec", input=command)
        next(event for event in streams[name] if event["type"] == "turn.completed")

    for what, command in _COMMANDS.items():
        times = await medians(30, {n: lambda n=n, c=command: run(n, c) for n in nodes}, burst=5)
        report(f"by API and queue, {what}: cluster / SQLite", *times.values(), 4)


def main() -> None:
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres(top / "postgres"))
        storage = stack.enter_context(SeaweedFS(top / "seaweedfs"))
        model = stack.enter_context(ModelServer(then=_think))

        def new_fleet() -> Fleet:
            return Fleet(top, cluster_environ(postgres, storage, _LEASE) | model.environ)

        in_folder = cluster_environ(postgres, storage) | {"MOORAGE_BLOBS": str(top / "blobs")}
        asyncio.run(warm_command(top, in_folder))
        with new_fleet() as fleet:
            asyncio.run(warm_command_over_http(fleet, top))
        with new_fleet() as fleet:
            scaling(fleet, postgres)
        with new_fleet() as fleet:
            many_sessions(fleet)
        with new_fleet() as fleet:
            dead_worker(fleet, model)


if __name__ == "__main__":
    main()
