"""`token`."""

import sys
from typing import get_args

import click

from moorage.app.opening import open_assembly
from moorage.cli.flags import json_option, unused_folder_option
from moorage.cli.running import asynchronous
from moorage.cli.terminal import Terminal, print_json
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.text import inert_line
from moorage.gateways.api.tokens import Right, Tokens


@click.group("token")
def token_command() -> None:
    """Give people and programs a limited way into the API and the page."""


@token_command.command("create")
@click.argument("name")
@click.option(
    "--workspace",
    "workspaces",
    multiple=True,
    metavar="ID",
    help="A workspace that it reaches. Repeatable.",
)
@click.option("--all-workspaces", is_flag=True, help="Let it reach every one, now and later.")
@click.option(
    "--allow",
    "rights",
    multiple=True,
    type=click.Choice(get_args(Right), case_sensitive=False),
    help="What it may do (default: read). Repeatable.",
)
@json_option
@unused_folder_option
@asynchronous
async def create(
    name: str,
    workspaces: tuple[str, ...],
    all_workspaces: bool,
    rights: tuple[Right, ...],
    as_json: bool,
) -> None:
    """Make a token named NAME. It is shown only this once."""
    if bool(workspaces) == all_workspaces and (all_workspaces or rights != ("monitor",)):
        raise UsageError("Give either --workspace or --all-workspaces.")
    async with open_assembly() as assembly:
        known = {info.id for info in await assembly.catalog.workspaces()}
        if unknown := [id for id in workspaces if id not in known]:
            raise NotFoundError(
                f"There is no workspace {inert_line(unknown[0])}.",
                "`moorage workspaces` lists them.",
            )
        reach = None if all_workspaces else workspaces
        token = Tokens(assembly.cabinet).issue(name, rights or ["read"], reach)
    if as_json:
        print_json({"name": name, "token": token})
    else:
        Terminal(sys.stdout).line(token)


@token_command.command("list")
@json_option
@unused_folder_option
@asynchronous
async def list_tokens(as_json: bool) -> None:
    """List the named tokens, and what each may do."""
    async with open_assembly() as assembly:
        grants = Tokens(assembly.cabinet).grants()
    if as_json:
        print_json(grants)
        return
    terminal = Terminal(sys.stdout)
    if not grants:
        terminal.line("There is no named token yet.")
    for grant in grants:
        reach = "every workspace" if grant.workspaces is None else ", ".join(grant.workspaces)
        terminal.write(f"{grant.name}  ", fg="yellow")
        terminal.line(", ".join(grant.rights) + (reach and f" in {reach}"))


@token_command.command("revoke")
@click.argument("name")
@json_option
@unused_folder_option
@asynchronous
async def revoke(name: str, as_json: bool) -> None:
    """End the token named NAME at once, on every node, with its event streams."""
    async with open_assembly() as assembly:
        Tokens(assembly.cabinet).revoke(name)
    if as_json:
        print_json({"revoked": name})
    else:
        Terminal(sys.stdout).line(f"✓ Revoked {name}", fg="green")
