"""The protocol section: `protocol.md` and parts 1 and 5 to 7 of `bash-tool.md`, over HTTP."""

import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

import httpx2

from moorage.conformance import Probe, Subject, Suite
from moorage.conformance.harness.protocol import branches, history, transport, turns
from moorage.conformance.harness.protocol.client import Client

Intercept = Callable[[httpx2.AsyncBaseTransport], httpx2.AsyncBaseTransport]

SUITE = Suite(
    "harness",
    "protocol",
    [*transport.cases, *turns.cases, *history.cases, *branches.cases],
    versions=["1", "2"],
    default_version="1",
    concurrency=2,
    closed_errors=(httpx2.HTTPError, StopAsyncIteration),
)


def protocol_subject(
    url: str,
    token: str,
    *,
    model: str | None = None,
    trust: ssl.SSLContext | None = None,
    details: Mapping[str, str] | None = None,
    intercept: Intercept = lambda sound: sound,
) -> Subject[Client]:
    """Each case makes a workspace of its own on the server. `model` names its obedient model."""
    context = trust or ssl.create_default_context()

    @asynccontextmanager
    async def connect(probe: Probe) -> AsyncIterator[Client]:
        async with httpx2.AsyncClient(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            transport=intercept(httpx2.AsyncHTTPTransport(verify=context)),
            timeout=None,
            trust_env=False,
        ) as http:
            client = Client(probe, http, model)
            await client.begin()
            yield client

    hooks = ["model"] if model else []
    return Subject(SUITE, url, connect, hooks=hooks, details=details or {}, secrets=[token])
