"""`nnrp serve` and `nnrp call`."""

import asyncio
import os
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing, suppress
from typing import Any

import click

from moorage.app.home import find_home
from moorage.app.settings import load_settings
from moorage.cli.flags import json_option, unused_folder_option
from moorage.cli.progress import ProgressDisplay
from moorage.cli.running import asynchronous
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, print_json
from moorage.core.errors import ModelError
from moorage.core.text import valid_text
from moorage.gateways.nnrp import echo, model_handler
from moorage.gateways.nnrp.identity import own_certificate
from moorage.models.registry import open_model
from moorage.protocols import nnrp
from moorage.protocols.nnrp import openai
from moorage.protocols.nnrp.environment import client_routes, read_credential, token_from
from moorage.protocols.nnrp.wire import MAX_PACKET_BYTES, MessageType

_DEFAULTS = nnrp.Limits()


def _limit_option(name: str, meaning: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    default = getattr(_DEFAULTS, name)
    return click.option(
        f"--max-{name}",
        type=click.IntRange(1, 1_000_000),
        default=default,
        metavar="N",
        help=f"{meaning} (default: {default}).",
    )


@click.group("nnrp")
def nnrp_command() -> None:
    """Serve a model over NNRP, or call such a server.

    A URL is tcp://HOST:PORT (or tls://, quic://, ws://, wss://) or unix:///PATH. Both sides take
    their token from MOORAGE_NNRP_TOKEN.
    """


@nnrp_command.command("serve")
@click.option(
    "--listen",
    "urls",
    multiple=True,
    metavar="URL",
    help="Repeat it for several; port 0 picks one (default: tcp://127.0.0.1:0).",
)
@click.argument("more_urls", nargs=-1, metavar="[URL]...")
@click.option("--model", metavar="MODEL", help="The model to serve, named as for `moorage run`.")
@click.option("--echo", "is_echo", is_flag=True, help="Serve no model: return each submit's body.")
@click.option("--certificate", metavar="FILE", help="PEM or DER (default: a self-signed one).")
@click.option("--key", metavar="FILE", help="The certificate's private key.")
@click.option("--allow-insecure", is_flag=True, help="Serve other machines without TLS or a token.")
@_limit_option("connections", "Connections at one time")
@_limit_option("sessions", "Sessions over all connections")
@_limit_option("operations", "Operations that are running or queued")
@_limit_option("running", "Operations that run at one time")
@json_option
@unused_folder_option
@asynchronous
async def serve_command(
    urls: tuple[str, ...],
    more_urls: tuple[str, ...],
    model: str | None,
    is_echo: bool,
    certificate: str | None,
    key: str | None,
    allow_insecure: bool,
    as_json: bool,
    **maxima: int,
) -> None:
    """Put a model behind NNRP. It listens on every URL or on none, until interrupted."""
    if is_echo and model:
        raise click.UsageError("Give either --echo or --model, not both.")
    addresses = [nnrp.Address.parse(url) for url in (*urls, *more_urls) or ["tcp://127.0.0.1:0"]]
    tls, certificate = _identity(addresses, certificate, key)
    routes = [nnrp.Route(str(each), tls if each.is_encrypted else None) for each in addresses]
    limits = nnrp.Limits(**{name.removeprefix("max_"): most for name, most in maxima.items()})
    async with AsyncExitStack() as stack:
        handler: nnrp.Handler = echo
        if not is_echo:
            show = stack.enter_context(ProgressDisplay()).show
            model = model or load_settings(find_home(), os.environ).model
            adapter = open_model(model, home=find_home(), environ=os.environ, on_progress=show)
            stack.push_async_callback(adapter.aclose)
            handler, model = model_handler(adapter), adapter.name
        server = await nnrp.serve(
            handler,
            *routes,
            token=token_from(os.environ),
            limits=limits,
            allow_insecure=allow_insecure,
        )
        await stack.enter_async_context(server)
        _announce(server.urls, model, certificate, as_json)
        with suppress(asyncio.CancelledError):  # A signal is how a server ends, and no failure.
            await server.wait_closed()


def _identity(
    addresses: list[nnrp.Address], certificate: str | None, key: str | None
) -> tuple[nnrp.ServerTls | None, str | None]:
    hosts = [each.host for each in addresses if each.is_encrypted]
    if bool(certificate) != bool(key):
        raise click.UsageError("Give --certificate and --key together.")
    if certificate and key:
        if not hosts:
            raise click.UsageError("A certificate is for tls://, wss:// and quic:// listeners.")
        return nnrp.ServerTls(read_credential(certificate), read_credential(key)), certificate
    if not hosts:
        return None, None
    tls, path = own_certificate(find_home(), hosts)
    return tls, str(path)


def _announce(urls: list[str], model: str | None, certificate: str | None, as_json: bool) -> None:
    if as_json:
        capabilities = openai.capability_document([model]) if model else None
        print_json({"listening": urls, "certificate": certificate, "capabilities": capabilities})
        return
    terminal = Terminal(sys.stdout)
    for url in urls:
        terminal.line(f"Serving {model or 'an echo'} on {url}")
    if certificate:
        terminal.line(f"Clients need this certificate: {certificate}")


@nnrp_command.command("call")
@click.argument("url")
@click.argument("text")
@click.option(
    "--route", "more_urls", multiple=True, metavar="URL", help="Another way to the server."
)
@click.option(
    "--policy",
    type=click.Choice([str(each) for each in nnrp.Policy]),
    default="auto",
    metavar="POLICY",
    help="auto, prefer-X or force-X, where X is tcp, quic, ipc or websocket.",
)
@click.option("--model", default="default", metavar="NAME", help="The model to ask for.")
@click.option(
    "--raw", is_flag=True, help="Send TEXT as the bare body, and write the bodies that return."
)
@click.option("--certificate", metavar="FILE", help="Trust this certificate alone.")
@click.option(
    "--server-name", metavar="NAME", help="The name in it, if that is not the URL's host."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="S",
    help="Give up after this many seconds.",
)
@json_option
@unused_folder_option
@asynchronous
async def call_command(
    url: str,
    text: str,
    more_urls: tuple[str, ...],
    policy: str,
    model: str,
    raw: bool,
    certificate: str | None,
    server_name: str | None,
    timeout: float | None,
    as_json: bool,
) -> int:
    """Send TEXT (- reads standard input) to the server at URL, and stream its answer."""
    routes = client_routes(
        [url, *more_urls], os.environ, certificate=certificate, server_name=server_name
    )
    data = sys.stdin.buffer.read(MAX_PACKET_BYTES + 1) if text == "-" else os.fsencode(text)
    async with await nnrp.connect(*routes, policy=policy, token=token_from(os.environ)) as client:
        session = await client.open_session()
        if raw:
            return await _show_bodies(await session.submit(data, timeout=timeout), as_json)
        question = openai.ChatMessage("user", data.decode("utf-8-sig", "replace"))
        chat = openai.ChatRequest(valid_text(model), (question,), stream=True)
        operation = await openai.submit(session, chat, timeout=timeout)
        try:
            return await _show_events(operation, as_json)
        except nnrp.MalformedError as error:
            raise nnrp.MalformedError(error.cause, "For an echo server, pass --raw.") from None


async def _show_bodies(operation: nnrp.Operation, as_json: bool) -> int:
    def show(kind: str, body: bytes) -> None:
        if as_json:
            print_json({"type": kind, "text": body.decode(errors="replace"), "base64": body})
        elif sys.stdout.isatty():
            Terminal(sys.stdout).line(body.decode(errors="replace"))
        else:
            sys.stdout.buffer.write(body)
            sys.stdout.buffer.flush()

    async with operation:
        async for packet in operation:
            if packet.type is MessageType.PARTIAL_RESULT:
                show("partial", bytes(packet.body))
        show("result", bytes((await operation.result()).body))
    return 0


async def _show_events(operation: nnrp.Operation, as_json: bool) -> int:
    terminal = Terminal(sys.stdout)
    async with aclosing(openai.events(operation)) as events:
        async for event in events:
            if as_json:
                print_json(event)
            elif isinstance(event, openai.TextDelta):
                terminal.write(event.delta)
    terminal.end_line()
    if isinstance(event, openai.Failed):
        raise ModelError(f"The server could not answer: {event.error.message}")
    return Status.CANCELLED if isinstance(event, openai.Cancelled) else 0
