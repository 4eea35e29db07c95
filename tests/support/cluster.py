"""Real `serve` and `worker` processes on one database, each with a home of its own."""

import json
import os
import secrets
import subprocess
import time
from contextlib import ExitStack

import psycopg

from tests.support.command_line import MOORAGE
from tests.support.server import Server


def cluster_environ(postgres, storage, lease=15):
    """That of a new, empty cluster."""
    return {
        "MOORAGE_STORE": postgres.new_database(),
        "MOORAGE_LEASE": str(lease),
        "MOORAGE_KEY": secrets.token_hex(32),
        **storage.environ(secrets.token_hex(4)),
    }


def sql(environ, query, *values):
    options = {"autocommit": True, "options": "-c search_path=moorage"}
    with psycopg.connect(environ["MOORAGE_STORE"], **options) as connection:
        cursor = connection.execute(query, values or None)
        return cursor.fetchall() if cursor.description else []


def eventually(look, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := look()):
        assert time.monotonic() < deadline, "It never came about"
        time.sleep(0.02)
    return value


class Worker:
    def __init__(self, home, environ, arguments):
        home.mkdir(exist_ok=True)
        self.home = home
        with (home / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*MOORAGE, "worker", "--json", "--port", "0", *map(str, arguments)],
                env=os.environ | environ | {"MOORAGE_HOME": str(home)},
                stdout=subprocess.PIPE,
                stderr=log,
            )
        line = self.process.stdout.readline()
        assert line, (home / "log").read_text()
        self.monitor = json.loads(line)["monitor"]

    @property
    def log(self):
        return [json.loads(line) for line in (self.home / "log").read_text().splitlines()]

    def metric(self, server, name):
        lines = server.http.get(f"{self.monitor}/metrics").raise_for_status().text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


class Fleet(ExitStack):
    """When it closes, no log may hold a traceback, or a line that is not JSON."""

    def __init__(self, top, environ):
        super().__init__()
        self.environ = environ
        self.top = top

    def node(self, *arguments, folder=None):
        home = self.top / f"node-{secrets.token_hex(3)}"
        environ = self.environ | {"MOORAGE_HOME": str(home)}
        return self.enter_context(Server(folder, *arguments, environ=environ))

    def worker(self, *arguments, home=None):
        home = home or self.top / f"worker-{secrets.token_hex(3)}"
        worker = Worker(home, self.environ, arguments)
        self.callback(_check_log, worker)
        self.callback(worker.kill)
        return worker


def new_workspace(node):
    """The new workspace's path."""
    return f"/v1/workspaces/{node.post('/v1/workspaces')['id']}"


def _check_log(worker):
    tracebacks = [line["traceback"] for line in worker.log if "traceback" in line]
    assert not tracebacks, tracebacks[0]
