"""PostgreSQL and SeaweedFS on loopback, for `scripts/cluster`, the tests and the benchmarks.

Each keeps its data, its port and its password in one folder, and can be stopped and started again.
"""

import glob
import io
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import httpx2
import psycopg

from moorage.store.postgres.bucket import open_bucket

_START_SECONDS = 90
# PostgreSQL and PgBouncer refuse to run as root, and this makes them see another user.
_AS_USER = ["unshare", "--map-user=1", "--map-group=1"] if os.geteuid() == 0 else []


class MissingProgramError(Exception):
    pass


def find_program(name: str) -> str:
    # Debian keeps PostgreSQL's servers off PATH.
    places = [os.environ.get("PATH", ""), *sorted(glob.glob("/usr/lib/postgresql/*/bin"))[::-1]]
    if found := shutil.which(name, path=os.pathsep.join(places)):
        return found
    raise MissingProgramError(
        f"{name} is not on PATH. To get all that is needed: "
        "micromamba create -p DIR -c conda-forge postgresql seaweedfs, and add DIR/bin to PATH."
    )


def free_ports(count: int) -> list[int]:
    """Below the range of outgoing connections, so that none takes a port during a restart."""
    ports: list[int] = []
    with ExitStack() as stack:
        while len(ports) < count:
            try:
                address = ("127.0.0.1", 15_000 + secrets.randbelow(15_000))
                ports.append(stack.enter_context(socket.create_server(address)).getsockname()[1])
            except OSError:
                continue
    return ports


class _Server:
    stopping_seconds = 60

    def __init__(self, folder: Path, ports: int) -> None:
        self.folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (kept := folder / "server.json").exists():
            kept.write_text(json.dumps([secrets.token_hex(16), free_ports(ports)]))
        self.password, self.ports = json.loads(kept.read_text())

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def start(self) -> None: ...

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        if self._process:
            self._process.send_signal(how)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(self.stopping_seconds)
            self._process.kill()
            self._process.wait()

    def _run(self, command: list[str], is_ready: Callable[[], bool]) -> None:
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + _START_SECONDS
        while not is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop(signal.SIGKILL)
                raise RuntimeError(f"A server did not start. See {self.folder / 'log'}.")
            time.sleep(0.05)


class Postgres(_Server):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, 1)
        self.programs = Path(find_program("initdb")).resolve().parent

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://moorage:{self.password}@127.0.0.1:{self.ports[0]}/{database}"

    def new_database(self) -> str:
        name = f"moorage_{secrets.token_hex(6)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self) -> None:
        data = self.folder / "data"
        if not data.exists():
            (password := self.folder / "password").write_text(self.password)
            options = ["-U", "moorage", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
            creating = [self.programs / "initdb", "-D", data, "--pwfile", password, *options]
            subprocess.run([*_AS_USER, *creating], check=True, stdout=subprocess.DEVNULL)
        options = ["-h", "127.0.0.1", "-p", str(self.ports[0]), "-k", "", "-N", "200"]
        server = [str(self.programs / "postgres"), "-D", str(data), *options]
        self._run([*_AS_USER, *server], lambda: _answers_at(self.url()))


class SeaweedFS(_Server):
    """Only its S3 port asks for a key, so other users of this machine could read the blobs."""

    stopping_seconds = 2  # It would spend half a minute waiting for its own parts.
    bucket = "moorage"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, 8)
        self._program = find_program("weed")

    def environ(self, prefix: str = "") -> dict[str, str]:
        return {
            "MOORAGE_BLOBS": f"s3://{self.bucket}/{prefix}",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports[0]}",
            "AWS_ACCESS_KEY_ID": "moorage",
            "AWS_SECRET_ACCESS_KEY": self.password,
        }

    def start(self) -> None:
        is_new = not (self.folder / "s3.json").exists()
        keys = [{"accessKey": "moorage", "secretKey": self.password}]
        identity = {"name": "moorage", "credentials": keys, "actions": ["Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("s3", "filer", "master", "volume")
        ports = [f"{part}.{kind}" for kind in ("port", "port.grpc") for part in parts]
        options = {
            **dict(zip(ports, self.ports, strict=True)),
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": "64MiB",
            "volume.preStopSeconds": 0,
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
        }
        flags = [f"-{name}={value}" for name, value in options.items()]
        self._run([self._program, "server", "-s3", *flags], self._answers)
        if is_new:  # Its first write through S3 can take 20 s, which a health check would not wait.
            url = f"http://moorage:{self.password}@127.0.0.1:{self.ports[0]}/{self.bucket}"
            open_bucket(url, {}, _START_SECONDS).put(".started/s3", io.BytesIO(b"x"))

    def _answers(self) -> bool:
        """Writing a file makes the bucket, and shows that there is room in it."""
        s3, filer = (f"http://127.0.0.1:{port}" for port in self.ports[:2])
        try:
            with httpx2.Client(trust_env=False, timeout=5) as http:
                written = http.put(f"{filer}/buckets/{self.bucket}/.started", content=bytes(4096))
                return written.is_success and http.get(f"{s3}/status").is_success
        except httpx2.TransportError:
            return False


class PgBouncer(_Server):
    """In session mode, before every database of `postgres`."""

    def __init__(self, folder: Path, postgres: Postgres) -> None:
        super().__init__(folder, 1)
        self._postgres = postgres

    def url_for(self, direct: str) -> str:
        return direct.replace(f":{self._postgres.ports[0]}/", f":{self.ports[0]}/")

    def start(self) -> None:
        (self.folder / "users").write_text(f'"moorage" "{self._postgres.password}"')
        settings = [
            "[databases]",
            f"* = host=127.0.0.1 port={self._postgres.ports[0]}",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self.ports[0]}",
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            "auth_file = users",
            "pool_mode = session",
            "default_pool_size = 100",
        ]
        (self.folder / "pgbouncer.ini").write_text("\n".join(settings))
        command = [*_AS_USER, find_program("pgbouncer"), "pgbouncer.ini"]
        self._run(command, lambda: _answers_at(self.url_for(self._postgres.url())))


def _answers_at(url: str) -> bool:
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True
