"""`device`: the operator's side of RipDock."""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any, get_args
from urllib.parse import urlsplit

import click
import msgspec

from moorage.app.devices import configured_registry
from moorage.cli.options import Options, shared_options
from moorage.cli.qr import show_qr
from moorage.cli.running import asynchronous
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, has_terminal, print_json
from moorage.cli.times import local_time
from moorage.core.errors import StateError, UsageError
from moorage.core.text import inert_line
from moorage.gateways.ripdock.trust.devices import Grant
from moorage.gateways.ripdock.trust.limits import Limits
from moorage.gateways.ripdock.trust.operator import DeviceInfo, Operator, Pairing
from moorage.protocols.ripdock.admission import SCOPES
from moorage.protocols.ripdock.times import SECOND, nanoseconds

_GRANTS = get_args(Grant)
_NAMES = click.Choice([*SCOPES, *_GRANTS], case_sensitive=False)
_common = shared_options("as_json")


@click.group("device")
def device_command() -> None:
    """Pair phones and remote apps with `moorage serve`, and say what each may do.

    ID is a Device's deviceId, or its first six or more characters.
    """


@device_command.command("pair")
@_common
@asynchronous
async def pair(options: Options) -> int:
    """Show a code and a QR for one Device. In a terminal, wait for it and ask for your approval."""
    async with configured_registry() as registry:
        if not (running := await registry.listeners.values()):
            raise StateError("No RipDock Runtime is running.", "Start one with `moorage serve`.")
        here = [each for each in running if each.folder == os.path.realpath(options.folder)]
        operator = Operator(registry)
        pairing = await operator.invite((here or running)[-1])
        if options.as_json:
            print_json(pairing)
            return Status.DONE
        terminal = Terminal(sys.stdout)
        _show_pairing(terminal, pairing)
        if not has_terminal():
            terminal.line("Then find the Device with `moorage device list`, and approve it.")
            return Status.DONE
        return await _attend(terminal, operator, pairing)


@device_command.command("list")
@_common
@asynchronous
async def list_devices(options: Options) -> None:
    """List the Devices that are paired or ask to be."""
    async with configured_registry() as registry:
        devices = await Operator(registry).devices()
    if options.as_json:
        print_json(devices)
        return
    terminal = Terminal(sys.stdout)
    for device in devices:
        _show_device(terminal, device)
    if not devices:
        terminal.line("No Device is paired. `moorage device pair` adds one.")


def _add_action(action: Callable[[Operator, str], Awaitable[DeviceInfo]], summary: str) -> None:
    @device_command.command(action.__name__, help=summary)
    @click.argument("id")
    @_common
    @asynchronous
    async def command(options: Options, id: str) -> None:
        async with configured_registry() as registry:
            device = await action(Operator(registry), id)
        print_json(device) if options.as_json else _show_device(Terminal(sys.stdout), device)


_add_action(Operator.approve, "Trust a Device. Compare its key with the one that it shows first.")
_add_action(Operator.reject, "Turn down a request to pair.")
_add_action(Operator.revoke, "End a Device's trust and its connection. It cannot ask again.")
_add_action(Operator.forget, "Remove a Device's record, so that it may ask to pair again.")


@device_command.command("scopes")
@click.argument("id")
@click.option("--add", multiple=True, type=_NAMES, metavar="NAME", help="Allow this. Repeatable.")
@click.option("--remove", multiple=True, type=_NAMES, metavar="NAME", help="Withhold this.")
@click.argument("scopes", nargs=-1, type=click.Choice(SCOPES), metavar="[SCOPE]...")
@_common
@asynchronous
async def change_scopes(
    options: Options,
    id: str,
    scopes: tuple[str, ...],
    add: tuple[str, ...],
    remove: tuple[str, ...],
) -> None:
    """Show or change what a Device may do. SCOPEs replace its scopes.

    A NAME is one of RipDock's scopes, or a grant: `approve` (/approve and /deny), `undo` (/undo and
    /redo) or `loosen` (a looser mode). A new Device has all but `loosen`.
    """
    async with configured_registry() as registry:
        operator = Operator(registry)
        device = await operator.device(id)
        held = {*(scopes or device.scopes), *device.grants, *add}.difference(remove)
        device = await operator.permit(
            device.id, [s for s in SCOPES if s in held], [g for g in _GRANTS if g in held]
        )
    if options.as_json:
        print_json(device)
        return
    terminal = Terminal(sys.stdout)
    for name in (*SCOPES, *_GRANTS):
        terminal.line(f"{'yes' if name in held else 'no ':<5}{name}", dim=name not in held)


@device_command.command("limits")
@click.argument("changes", nargs=-1, metavar="[NAME=VALUE]...")
@_common
@asynchronous
async def change_limits(options: Options, changes: tuple[str, ...]) -> None:
    """Show or set lifetimes (in seconds) and rates (a minute). A VALUE may be `default`."""
    async with configured_registry() as registry:
        values: dict[str, Any] = msgspec.structs.asdict(await registry.limits())
        for name, _, value in (change.lower().partition("=") for change in changes):
            is_reset = value.strip() == "default" and name in values
            values[name] = getattr(Limits(), name) if is_reset else value.strip()
        try:
            limits = msgspec.convert(values, Limits, strict=False)
        except msgspec.ValidationError as error:
            names = ", ".join(Limits.__struct_fields__)
            raise UsageError(f"{error}.", f"Give NAME=NUMBER, with one of {names}.") from None
        if changes:
            await registry.set_limits(limits)
    if options.as_json:
        print_json(limits)
        return
    for name, number in msgspec.structs.asdict(limits).items():
        Terminal(sys.stdout).line(f"{name:<11}{number:.15g}")


def _show_pairing(terminal: Terminal, pairing: Pairing) -> None:
    show_qr(terminal, pairing.modules())
    terminal.line(f"Code {pairing.code}, for one Device, until {local_time(pairing.expires_at)}.")
    trust = f" --fingerprint {pairing.fingerprint}" if pairing.fingerprint else ""
    terminal.line("Scan it, or run this on another computer:")
    terminal.line(f"  moorage ripdock pair {pairing.url} --code {pairing.code}{trust}")
    if urlsplit(pairing.url).hostname in ("localhost", "127.0.0.1", "::1"):
        hint = "Only this computer reaches that address. See --ripdock-host of `moorage serve`."
        terminal.line(hint, fg="yellow")


async def _attend(terminal: Terminal, operator: Operator, pairing: Pairing) -> int:
    terminal.line("Waiting for the Device. Ctrl-C leaves it to `moorage device approve`.", dim=True)
    while not (came := [d for d in await operator.devices() if d.invitation == pairing.invitation]):
        if time.time() > nanoseconds(pairing.expires_at) / SECOND:
            raise StateError("The code has expired.", "Run `moorage device pair` again.")
        await asyncio.sleep(0.2)
    _show_device(terminal, came[0])
    answer = await terminal.ask("Let this Device work with the agent? [y/N] ")
    is_wanted = (answer or "").lower() in ("y", "yes")
    _show_device(terminal, await (operator.approve if is_wanted else operator.reject)(came[0].id))
    return Status.DONE if is_wanted else Status.FAILED


def _show_device(terminal: Terminal, device: DeviceInfo) -> None:
    seen = f"seen {local_time(device.seen_at)}" if device.seen_at else "never seen"
    key, name = device.fingerprint[:16], inert_line(device.name)
    terminal.line(f"{device.id}  {device.state:<15}  key {key}  {seen}  {name}")
