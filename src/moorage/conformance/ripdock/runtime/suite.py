"""The suite that judges a Runtime from outside."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
from websockets.exceptions import ConnectionClosed

from moorage.conformance import Probe, Subject, Suite
from moorage.conformance.ripdock.frames import SECRET_NAMES
from moorage.conformance.ripdock.requirements import REQUIREMENTS
from moorage.conformance.ripdock.runtime import (
    catalog,
    continuity,
    conversations,
    edges,
    files,
    lifetimes,
    messages,
    pairing,
    resume,
    timestamps,
    transport,
)
from moorage.conformance.ripdock.runtime.bench import Bench
from moorage.conformance.ripdock.runtime.target import Target
from moorage.protocols.ripdock import RipDockError

_MODULES = (
    transport,
    pairing,
    resume,
    catalog,
    conversations,
    messages,
    files,
    edges,
    timestamps,
    continuity,
    lifetimes,
)

SUITE = Suite(
    "ripdock",
    "runtime",
    [case for module in _MODULES for case in module.cases],
    versions=["1"],
    timeout=120,
    concurrency=4,
    closed_errors=(ConnectionClosed, httpx2.TransportError, OSError, RipDockError),
    secret_names=SECRET_NAMES,
    requirements=REQUIREMENTS,
)


def subject(target: Target, name: str | None = None) -> Subject[Bench]:
    @asynccontextmanager
    async def open_bench(probe: Probe) -> AsyncIterator[Bench]:
        yield Bench(target, probe)

    return Subject(SUITE, name or target.url, open_bench, hooks=target.available)
