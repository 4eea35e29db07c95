"""`secret`: the credentials that connectors use."""

import sys

import click

from moorage.cli.options import Options, shared_options
from moorage.cli.registry import open_registry
from moorage.cli.terminal import Terminal, print_json
from moorage.connectors.declaration import audience_of, origin_of, secrets_of
from moorage.connectors.registry import UNBOUND, Registry, check_secret_name
from moorage.core.errors import UsageError
from moorage.core.text import inert_line, listed

_MOST_BYTES = 1 << 17


@click.group("secret")
def secret_command() -> None:
    """Keep secrets in the system's keyring, or else in a file that only you can read.

    Each is bound to the origin that it was set for, and is sent nowhere else.
    """


@secret_command.command("set")
@click.argument("name")
@click.option("--connector", metavar="NAME", help="Set it for where this connector goes.")
@click.option("--origin", metavar="URL", help="Set it for this origin.")
@shared_options("as_json")
def set_secret(options: Options, name: str, connector: str | None, origin: str | None) -> None:
    """Store the secret NAME. Its value is asked for, or read from standard input.

    By default it is for the connector that names it, or else for the first that you add.
    """
    check_secret_name(name)
    registry = open_registry()
    audience = _audience(registry, name, connector, origin)
    if sys.stdin.isatty():
        value = click.prompt(name, hide_input=True, err=True)
    else:
        value = sys.stdin.buffer.read(_MOST_BYTES).decode("utf-8-sig", errors="surrogateescape")
    registry.set_secret(name, value.strip(), audience)
    if options.as_json:
        print_json({"name": name, "for": audience or None})
    else:
        Terminal(sys.stdout).line(f"✓ Set {name} for {_words(audience)}", fg="green")


@secret_command.command("list")
@shared_options("as_json")
def list_secrets(options: Options) -> None:
    """List the secrets' names, and where each may go. Values are never shown."""
    registry = open_registry()
    stored = registry.secrets()
    rows = [(*each, "stored") for each in stored]
    rows += [
        (*each, "variable") for each in registry.read().variables.items() if each not in stored
    ]
    if options.as_json:
        print_json([{"name": n, "for": to or None, "source": s} for n, to, s in sorted(rows)])
        return
    terminal = Terminal(sys.stdout)
    if not rows:
        terminal.line("There is no secret yet.")
    for name, audience, source in sorted(rows):
        terminal.write(f"{name}  ", fg="yellow")
        terminal.write(f"for {_words(audience)}")
        terminal.write("  (not stored: read from the variable)" * (source == "variable"), dim=True)
        terminal.end_line()


@secret_command.command("remove")
@click.argument("name")
@shared_options("as_json")
def remove_secret(options: Options, name: str) -> None:
    """Forget the secret NAME, and where the variable of that name may go."""
    open_registry().remove_secret(name)
    if options.as_json:
        print_json({"name": name})
    else:
        Terminal(sys.stdout).line(f"✓ Removed {name}", fg="green")


def _audience(registry: Registry, name: str, connector: str | None, origin: str | None) -> str:
    if connector and origin:
        raise click.UsageError("Give either --connector or --origin, not both.")
    if connector:
        declaration = registry.get(connector).declaration
        if name not in (names := secrets_of(declaration)):
            raise UsageError(f"{connector} does not use {name}.", f"It uses: {listed(names)}.")
        return audience_of(declaration)
    if origin:
        try:
            return origin_of(origin.strip() if "://" in origin else f"https://{origin.strip()}")
        except ValueError:
            raise UsageError("The origin must be like https://api.example.org.") from None
    if len(wanting := registry.audiences_wanting(name)) > 1:
        raise UsageError(f"{name} is wanted for {listed(wanting)}.", "Choose with --connector.")
    return wanting[0] if wanting else UNBOUND


def _words(audience: str) -> str:
    return inert_line(audience) or "the first connector that you add which names it"
