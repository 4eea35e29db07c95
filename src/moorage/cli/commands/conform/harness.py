"""`conform harness`."""

import os
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from moorage.app.assembly import new_provider
from moorage.app.conformance_subjects.connectors import harness_in
from moorage.app.conformance_subjects.harness import (
    catalog_in,
    private_server,
    provider_name,
    store_name,
)
from moorage.cli.commands.conform.judging import Judge, judging
from moorage.conformance import Facts, Subject, Suite, Trial
from moorage.conformance.harness import connector, protocol, sandbox, store
from moorage.conformance.harness.connector import faults as connector_faults
from moorage.conformance.harness.protocol import faults as server_faults
from moorage.conformance.harness.protocol.obedient import ObedientModel
from moorage.conformance.harness.sandbox import faults as sandbox_faults
from moorage.conformance.harness.store import faults as store_faults
from moorage.core.errors import UsageError
from moorage.core.events import PAYLOAD_TYPES
from moorage.core.progress import ignore_progress
from moorage.gateways.api.application import OPERATIONS

_Opener = Callable[[Any], AbstractAsyncContextManager[Subject[Any]]]


def suites() -> list[Suite[Any]]:
    return [store.SUITE, sandbox.SUITE, protocol.SUITE, connector.SUITE]


def facts(version: str) -> Facts:
    routes = [f"{operation.method} {operation.path}" for operation in OPERATIONS]
    is_newest = version == protocol.SUITE.versions[-1]
    return Facts(suites=suites(), event_types=PAYLOAD_TYPES, routes=routes, is_newest=is_newest)


def trials() -> list[Trial[Any]]:
    return [
        Trial(_newest(_store), [*store_faults.faults]),
        Trial(_newest(partial(_sandbox, None)), [*sandbox_faults.faults]),
        Trial(_newest(partial(_server, None)), [*server_faults.faults]),
        Trial(_newest(partial(_connectors, None)), [*connector_faults.faults]),
    ]


def _newest(opener: _Opener) -> _Opener:
    """The newest version has every case of the earlier ones."""

    @asynccontextmanager
    async def open_newest(fault: Any) -> AsyncIterator[Subject[Any]]:
        async with opener(fault) as subject:
            yield replace(subject, version=subject.suite.versions[-1])

    return open_newest


@click.command("harness")
@click.option(
    "--section",
    "sections",
    multiple=True,
    type=click.Choice([suite.role for suite in suites()], case_sensitive=False),
    help="Only this section. Repeatable.",
)
@click.option("--sandbox", "provider", metavar="NAME", help="The sandbox provider to judge.")
@click.option("--url", help="Judge the server at this URL instead. Its token is MOORAGE_TOKEN.")
@click.option("--model", metavar="NAME", help="That server's name for the obedient model.")
@click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A PEM certificate to trust for that server.",
)
@judging()
async def command(
    judge: Judge,
    sections: tuple[str, ...],
    provider: str | None,
    url: str | None,
    model: str | None,
    ca_file: Path | None,
) -> int:
    """Judge Moorage against its four specs, or any server against the event protocol.

    Each case makes a workspace of its own. With --url, those stay on that server. The
    contract's version is 1 unless --contract-version says 2.
    """
    if url is not None:
        if set(sections) - {"protocol"}:
            raise UsageError("Only the protocol section can be judged by URL.")
        return await judge.run(_foreign_server(url, model, ca_file))
    openers: dict[str, Callable[[], AbstractAsyncContextManager[Subject[Any]]]] = {
        "store": lambda: _store(version=judge.selection.version or store.SUITE.default_version),
        "sandbox": lambda: _sandbox(provider),
        "protocol": lambda: _server(provider),
        "connector": lambda: _connectors(provider),
    }
    async with AsyncExitStack() as stack:
        chosen = [opener for name, opener in openers.items() if name in (sections or openers)]
        return await judge.run(*[await stack.enter_async_context(opener()) for opener in chosen])


@asynccontextmanager
async def _store(fault: Any = None, version: str | None = "2") -> AsyncIterator[Subject[Any]]:
    @asynccontextmanager
    async def catalog(home: Path) -> AsyncIterator[Any]:
        async with catalog_in(home) as sound:
            yield store_faults.wrapped(sound, fault) if fault else sound

    name = await store_name()
    # Version 1 of the contract describes the directory of format 1, which is no longer written.
    has_directory = name == "sqlite" and version != "1"
    claims = [each for each in store.CAPABILITIES if each != "directory" or has_directory]
    yield store.store_subject(name, catalog, claims)


@asynccontextmanager
async def _sandbox(choice: str | None, fault: Any = None) -> AsyncIterator[Subject[Any]]:
    name = await provider_name(choice)

    def provider() -> Any:
        sound = new_provider(name, ignore_progress)
        return sandbox_faults.FaultyProvider(sound, fault) if fault else sound

    yield sandbox.sandbox_subject(provider)


@asynccontextmanager
async def _server(choice: str | None, fault: Any = None) -> AsyncIterator[Subject[Any]]:
    provider, store = await provider_name(choice), await store_name()
    async with private_server(provider, ObedientModel()) as (url, token):
        yield protocol.protocol_subject(
            url,
            token,
            model=ObedientModel.name,
            details={"store": store, "provider": provider},
            intercept=lambda sound: server_faults.Tampering(fault, sound) if fault else sound,
        )


@asynccontextmanager
async def _connectors(choice: str | None, fault: Any = None) -> AsyncIterator[Subject[Any]]:
    provider = await provider_name(choice)

    @asynccontextmanager
    async def harness(directory: Path) -> AsyncIterator[Any]:
        async with harness_in(directory, provider) as sound:
            yield fault(sound) if fault else sound

    yield connector.connector_subject("moorage", harness)


def _foreign_server(url: str, model: str | None, ca_file: Path | None) -> Subject[Any]:
    if not url.startswith(("http://", "https://")):
        raise UsageError(f"{url} is not an http:// or https:// URL.")
    if not (token := os.environ.get("MOORAGE_TOKEN", "").strip()):
        raise UsageError("The server's token is missing.", "Put it in MOORAGE_TOKEN.")
    try:
        trust = ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError as error:
        raise UsageError(f"{ca_file} is not a PEM certificate.") from error
    return protocol.protocol_subject(url, token, model=model, trust=trust)
