"""`connector`: the user's outside services, and which of them a workspace may use."""

import os
import sys
from contextlib import aclosing
from pathlib import Path
from typing import Any

import click
import yaml

from moorage.cli import completion
from moorage.cli.attending import folder_flag
from moorage.cli.options import Options, shared_options
from moorage.cli.registry import open_library, open_registry
from moorage.cli.running import asynchronous
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, print_json
from moorage.connectors.declaration import Declaration, LocalMcp, audience_of, secrets_of
from moorage.connectors.documents import Document, read_document
from moorage.connectors.openapi import OpenApi
from moorage.connectors.reading import read_declaration
from moorage.connectors.registry import Registry
from moorage.connectors.schema import declaration_schema
from moorage.connectors.server_lists import connector_name, read_server, server_list
from moorage.connectors.shipped import shipped
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.text import counted, inert_line, listed
from moorage.runtime.egress.connectors.attachments import Attachment

_name = click.argument("name", shell_complete=completion.connectors)


@click.group("connector")
def connector_command() -> None:
    """Let the agent use outside services and MCP servers, without ever holding a secret.

    You `add` a connector once, and `attach` it to each folder that may use it.
    """


@connector_command.command("add")
@click.argument("file", type=click.Path(readable=False))
@click.option("--allow-private", is_flag=True, help="Allow a private address, and plain http.")
@click.option("--trust-read-only", is_flag=True, help="Believe an MCP server's read-only hints.")
@click.option("--imported", is_flag=True, help="FILE names a declaration in this workspace.")
@shared_options("folder")
@asynchronous
async def add(
    options: Options, file: str, allow_private: bool, trust_read_only: bool, imported: bool
) -> int | None:
    """Add or replace a connector, from a YAML, TOML or JSON FILE.

    FILE may also be github or sentry, which come with Moorage, or another program's list of MCP
    servers, such as .mcp.json or .vscode/mcp.json. Each server in a list becomes a connector.
    """
    if imported:
        document = Document(f"The declaration {file}", await _carried(options, file))
    else:
        document = read_document(Path(file) if os.path.isfile(file) else _shipped_or_path(file))
    if not imported and (servers := server_list(document)) is not None:
        return _add_servers(options, Path(file), servers, allow_private, trust_read_only)
    declaration, registry = read_declaration(document), open_registry()
    # A stranger's declaration may name any of the user's variables.
    registry.add(
        declaration,
        allow_private=allow_private,
        trust_read_only=trust_read_only,
        bind_variables=not imported,
    )
    name, audience = declaration.name, audience_of(declaration)
    _done(
        options, {"name": name, "for": audience}, f"Added {name}{audience and ', for '}{audience}"
    )
    notices = Terminal(sys.stderr)
    for line in _notices(registry, declaration):
        notices.line(line, fg="yellow")
    notices.line(f"To use it here: moorage connector attach {name}{folder_flag(options)}", dim=True)
    return None


def _add_servers(
    options: Options,
    file: Path,
    servers: dict[str, Any],
    allow_private: bool,
    trust_read_only: bool,
) -> Status:
    """One that cannot be added does not stop the others."""
    if not servers:
        raise UsageError(f"{inert_line(str(file))} lists no MCP server that is enabled.")
    folder = file.absolute().parent
    folder = folder.parent if folder.name in (".vscode", ".cursor", ".gemini", ".codex") else folder
    registry, notices = open_registry(), Terminal(sys.stderr)
    added: dict[str, str] = {}
    earlier = set(registry.read().connectors)
    for name, entry in servers.items():
        try:
            if connector_name(name) in added:
                raise UsageError(f"Another server is named {connector_name(name)}.", "Rename one.")
            server = read_server(name, entry, folder, os.environ)
            declaration = server.declaration
            registry.add(declaration, allow_private=allow_private, trust_read_only=trust_read_only)
            added[declaration.name] = audience = audience_of(declaration)
            for secret, value in server.secrets.items():
                registry.set_secret(secret, value, audience)
        except UsageError as error:
            notices.line(f"✗ {inert_line(name)} was not added. {error}", fg="red")
            continue
        if not options.as_json:
            verb = "Replaced" if declaration.name in earlier else "Added"
            _done(options, None, f"{verb} {declaration.name}, for {audience}")
        kept = [f"Its secret {secret} is now in Moorage's vault." for secret in server.secrets]
        for line in (*kept, *_notices(registry, declaration)):
            notices.line(f"  {line}", fg="yellow")
    if options.as_json:
        print_json([{"name": name, "for": audience} for name, audience in added.items()])
    if added:
        notices.line(
            f"To use one here: moorage connector attach NAME{folder_flag(options)}", dim=True
        )
    return Status.DONE if len(added) == len(servers) else Status.FAILED


@connector_command.command("login")
@_name
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@shared_options("as_json")
@asynchronous
async def login(options: Options, name: str, no_browser: bool) -> None:
    """Sign in to a remote MCP server in your browser. Moorage keeps and renews the tokens."""
    import threading
    import webbrowser

    async def open_url(url: str) -> None:
        Terminal(sys.stderr).line(f"To sign in, open this in a browser on this machine: {url}")
        if not no_browser:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    await open_library().sign_in(name).log_in(open_url)
    _done(options, {"name": name}, f"Signed in to {name}")


@connector_command.command("logout")
@_name
@shared_options("as_json")
@asynchronous
async def logout(options: Options, name: str) -> None:
    """Forget an MCP server's sign-in, and ask the server to revoke it."""
    is_revoked = await open_library().sign_in(name).log_out()
    words = f"Signed out of {name}" + ("" if is_revoked else ", though the server revoked nothing")
    _done(options, {"name": name, "revoked": is_revoked}, words)


@connector_command.command("list")
@shared_options("folder")
@asynchronous
async def list_connectors(options: Options) -> None:
    """List your connectors and those that this workspace carries, and where each is attached."""
    added = {name: each.document for name, each in open_registry().read().connectors.items()}
    try:
        async with options.workspace() as workspace:
            carried = await workspace.connectors.declarations()
            attachments = workspace.connectors.attachments()
    except UsageError:
        if options.folder != Path():
            raise
        carried, attachments = {}, []  # Not every directory can be a workspace.
    rows: list[dict[str, Any]] = [
        {
            "name": name,
            "description": str(document.get("description", "")),
            "added": name in added,
            "attached": any(each.connector == name for each in attachments),
            "attachments": [each for each in attachments if each.connector == name],
        }
        for name, document in sorted((carried | added).items())
    ]
    if options.as_json:
        print_json(rows)
        return
    terminal, width = Terminal(sys.stdout), max(map(len, carried | added), default=0)
    if not rows:
        terminal.line("You have no connector yet. Try `moorage connector add github`.")
    for row in rows:
        state = "; ".join(map(_extent, row["attachments"])) or "detached"
        state += "" if row["added"] else ", and only declared in this workspace"
        terminal.write(f"{inert_line(row['name']):<{width}}  ", fg="yellow")
        terminal.write(f"{inert_line(row['description'])}  ".lstrip())
        terminal.write(f"({state})\n", dim=True)


@connector_command.command("show")
@_name
@click.option(
    "--imported", is_flag=True, help="Show the one in this workspace, even if you have one."
)
@shared_options("folder")
@asynchronous
async def show(options: Options, name: str, imported: bool) -> None:
    """Print the declaration of a connector: yours, or else a shipped one, or this workspace's."""
    added = open_registry().read().connectors
    if name in added and not imported:
        _print_document(options, added[name].document)
    elif name in shipped() and not imported:
        _print_document(options, read_document(shipped()[name]).value)
    else:
        _print_document(options, await _carried(options, name))


@connector_command.command("verify")
@_name
@shared_options("as_json")
@asynchronous
async def verify(options: Options, name: str) -> None:
    """Prove a connector's credentials with a harmless call."""
    async with aclosing(open_library()) as library:
        connector = await library.open(name)
        await connector.verify()
        tools = [tool.name for tool in await connector.tools()]
    words = f"{name} works, and has {counted(len(tools), 'tool')}: {listed(tools)}"
    _done(options, {"name": name, "ok": True, "tools": tools}, words)


@connector_command.command("attach")
@_name
@click.option(
    "--tool", "--tools", "tools", multiple=True, metavar="TOOL", help="Only this. Repeatable."
)
@shared_options("newest", "session")
@asynchronous
async def attach(options: Options, name: str, tools: tuple[str, ...]) -> None:
    """Let this folder's commands use a connector, or with --session just one session's."""
    chosen = [each.strip() for given in tools for each in given.split(",")]
    async with options.workspace() as workspace:
        session = await options.chosen_session(workspace)
        attachment = await workspace.connectors.attach(
            name, session=session.id if session else None, tools=chosen or None
        )
    _done(options, attachment, f"{name} is {_extent(attachment)}")


@connector_command.command("detach")
@_name
@shared_options("newest", "session")
@asynchronous
async def detach(options: Options, name: str) -> None:
    """Take a connector from this folder and all its sessions, or from one session, at once."""
    async with options.workspace() as workspace:
        session = await options.chosen_session(workspace)
        workspace.connectors.detach(name, session=session.id if session else None)
    _done(options, {"name": name}, f"Detached {name}")


@connector_command.command("remove")
@_name
@shared_options("as_json")
def remove(options: Options, name: str) -> None:
    """Remove a connector, which detaches it everywhere. Its secrets stay, but not a sign-in."""
    open_registry().remove(name)
    _done(options, {"name": name}, f"Removed {name}")


@connector_command.command("openapi")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option(
    "--operation",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="An ID, 'GET /pets/*' or tag:NAME, with * for any text. Repeatable.",
)
@click.option("--name", metavar="NAME", help="The connector's name (default: from the title).")
@click.option("--base-url", metavar="URL", help="In place of the document's first server.")
@shared_options("as_json")
def openapi(
    options: Options, file: Path, patterns: tuple[str, ...], name: str | None, base_url: str | None
) -> None:
    """Print a declaration of the chosen operations of an OpenAPI 3 FILE. With none, list them."""
    api = OpenApi(read_document(file))
    if patterns:
        _print_document(options, api.declaration(api.operations(patterns), name, base_url))
    elif options.as_json:
        print_json([{"tool": x.tool, "method": x.method, "path": x.path} for x in api.operations()])
    else:
        for each in api.operations():
            line = f"{each.tool}  {each.method} {each.path}  {each.summary}"
            Terminal(sys.stdout).line(inert_line(line))
    for note in api.notes:
        Terminal(sys.stderr).line(note, fg="yellow")


@connector_command.command("schema")
@shared_options("as_json")
def schema(options: Options) -> None:
    """Print the JSON Schema of a declaration."""
    print_json(declaration_schema())


def _shipped_or_path(file: str) -> Path:
    return shipped().get(file.lower(), Path(file))


async def _carried(options: Options, name: str) -> dict[str, Any]:
    async with options.workspace() as workspace:
        carried = await workspace.connectors.declarations()
    # One that named itself otherwise could take the place of a connector of the user's.
    if name not in carried or carried[name].get("name") != name:
        raise NotFoundError(f"This workspace has no declaration named {inert_line(name)}.")
    return carried[name]


def _notices(registry: Registry, declaration: Declaration) -> list[str]:
    notices, audience = [], audience_of(declaration)
    if isinstance(declaration, LocalMcp):
        notices.append("This server will run outside the sandbox, with all your rights.")
    for secret in secrets_of(declaration):
        remedy = f"moorage secret set {secret} --connector {declaration.name}"
        if (secret, audience) in registry.secrets():
            continue
        if (bound := registry.read().variables.get(secret)) not in (None, audience):
            notices.append(f"{secret} is bound to another origin. Set one for this: {remedy}")
        elif bound and os.environ.get(secret):
            notices.append(f"It will be given your variable {secret}.")
        else:
            notices.append(f"It needs a secret: {remedy}")
    return notices


def _extent(attachment: Attachment) -> str:
    tools = "" if attachment.tools is None else f", for {listed(list(attachment.tools))}"
    return f"attached to {attachment.session or 'this folder'}{tools}"


def _print_document(options: Options, document: dict[str, Any]) -> None:
    if options.as_json:
        print_json(document)
    else:
        text = yaml.safe_dump(
            document, sort_keys=False, default_flow_style=False, width=100, allow_unicode=True
        )
        Terminal(sys.stdout).write(text)


def _done(options: Options, value: object, words: str) -> None:
    if options.as_json:
        print_json(value)
    else:
        Terminal(sys.stdout).line(f"✓ {inert_line(words)}", fg="green")
