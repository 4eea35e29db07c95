"""The six implementations: which files make each, and how the kit reaches it."""

import asyncio
import json
import os
import ssl
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.mutation.mutants import SOURCE, Mutant
from moorage.app.conformance_subjects.ripdock import tls_listener
from moorage.conformance import Failure, Process, Subject, supervise
from moorage.conformance.nnrp.cases import client as nnrp_client
from moorage.conformance.nnrp.cases import server as nnrp_server
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.refine.client import suite as refine_client
from moorage.conformance.refine.client.adapters import CommandAdapter
from moorage.conformance.refine.live import suite as refine_server
from moorage.conformance.ripdock.app import suite as ripdock_app
from moorage.conformance.ripdock.runtime import suite as ripdock_runtime
from moorage.conformance.ripdock.runtime.agent import PROMPTS
from moorage.conformance.ripdock.runtime.target import HOOKS, Target
from moorage.core.tasks import shielded

# NNRP is judged on TCP, so other carriers, ranking routes and the OpenAI profile are left out.
_NNRP = "protocols/nnrp/", "wire/*.py state/*.py link.py payload.py carriers/stream.py"
_REFINE_SHARED = "portable frames stream values messages presentation coordinates sequencing"

# Each implementation's files, and those among them that are not part of it.
_FILES = {
    "refine-server": (
        [
            "gateways/refine/*.py",
            *(f"protocols/refine/{name}.py" for name in _REFINE_SHARED.split()),
        ],
        [],
    ),
    "refine-client": (["protocols/refine/*.py"], []),
    "ripdock-runtime": (
        ["gateways/ripdock/**/*.py", "protocols/ripdock/*.py", "protocols/ripdock/messages/*.py"],
        ["postgres.py", "certificate.py"],
    ),
    "ripdock-app": (["protocols/ripdock/**/*.py"], ["admission.py", "upload.py"]),
    "nnrp-server": ([_NNRP[0] + each for each in f"{_NNRP[1]} server/*.py".split()], ["client.py"]),
    "nnrp-client": (
        [_NNRP[0] + each for each in f"{_NNRP[1]} client/*.py".split()],
        ["server.py", "admission.py", "schemas.py"],
    ),
}
NAMES = list(_FILES)
_START_SECONDS = 60


class StillbornError(Exception):
    """The mutant cannot be imported or started, so it says nothing about the kit."""


def files_of(name: str) -> list[Path]:
    patterns, left_out = _FILES[name]
    found = {path for pattern in patterns for path in SOURCE.glob(pattern)}
    return sorted(path for path in found if path.name not in ("__init__.py", *left_out))


@asynccontextmanager
async def running(name: str, mutant: Mutant | None) -> AsyncIterator[Subject]:
    with tempfile.TemporaryDirectory(prefix="mutant-", ignore_cleanup_errors=True) as folder:
        command = [sys.executable, "-m", "benchmarks.mutation.host", name, folder]
        if mutant:
            Path(folder, "mutant.py").write_text(mutant.source)
            command.append(mutant.file)
        async with supervise(command, env={"TMPDIR": folder}) as host:
            try:
                address = await asyncio.wait_for(host.read_line(), _START_SECONDS)
                subject = await _subject(name, address.decode().strip(), host)
            except (Failure, OSError):
                raise StillbornError(host.stderr) from None
            yield subject


async def _subject(name: str, address: str, host: Process) -> Subject:
    turn = asyncio.Lock()

    async def hook(hook_name: str, /, **values: str) -> str:
        async def call() -> str:
            async with turn:
                host.write(json.dumps([hook_name, values]).encode() + b"\n")
                return json.loads(await host.read_line())

        return await shielded(call())  # Or a cancelled case would leave its answer unread.

    launch = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launch.py")), address]
    match name:
        case "nnrp-server":
            return nnrp_server.subject(Place(address), nnrp_server.SUITE.capabilities)
        case "nnrp-client":
            return nnrp_client.subject(
                name, nnrp_client.program(launch), nnrp_client.SUITE.capabilities
            )
        case "refine-server":
            return refine_server.subject(Path(address), partial(hook, "restart"))
        case "refine-client":
            upstream = os.environ.get("MOORAGE_UPSTREAM")
            package = Path(upstream, "refine") if upstream else None
            return refine_client.subject(name, CommandAdapter(launch), package, rich=True)
        case "ripdock-app":
            return ripdock_app.subject(launch, tls_listener, name)
    url = urlsplit(address)
    pem = await asyncio.to_thread(ssl.get_server_certificate, (url.hostname, url.port), timeout=10)
    hooks = {
        each: partial(hook, each) for each in HOOKS if each not in ("rename", "disabled-agent")
    }
    return ripdock_runtime.subject(
        Target(address, ssl.create_default_context(cadata=pem), hooks, PROMPTS)
    )
