"""The `moorage` command. It knows each subcommand's summary, so `--help` loads none of them."""

from importlib import import_module
from typing import Any

import click

from moorage.cli.status import Status
from moorage.core.errors import MoorageError, UsageError
from moorage.core.text import inert
from moorage.core.version import VERSION

# Each command's module in cli/commands, where it is `NAME_command`, and its summary.
COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "Work": {
        "run": ("work", "Give the agent a task."),
        "chat": ("chat", "Talk with the agent."),
        "exec": ("work", "Run one command as a transaction, with no model."),
        "approve": ("approvals", "Apply what is waiting for approval."),
        "deny": ("approvals", "Drop what is waiting for approval."),
    },
    "History": {
        "log": ("history", "List turns and what they changed."),
        "diff": ("history", "Show pending changes, or those of a turn."),
        "undo": ("history", "Take back the newest turn that changed something."),
        "redo": ("history", "Put back what was undone last."),
        "sessions": ("sessions", "List this folder's sessions."),
        "events": ("sessions", "Show the events of a session."),
    },
    "Workspaces": {
        "serve": ("serve", "Serve the HTTP API."),
        "workspaces": ("workspaces", "List the folders that have a history."),
        "reattach": ("workspaces", "Give a moved folder its history again."),
        "export": ("workspaces", "Write files and history to one file."),
        "import": ("workspaces", "Make a workspace from an export."),
        "fork": ("workspaces", "Copy the workspace as it was at any turn."),
        "fsck": ("workspaces", "Check that the stored history is sound."),
        "gc": ("workspaces", "Drop old content from the history."),
        "doctor": ("doctor", "Try what this machine can enforce."),
    },
    "Outside services": {
        "connector": ("connector", "Let the agent use a service or an MCP server."),
        "secret": ("secret", "Keep the credentials that connectors use."),
    },
    "Protocols": {
        "device": ("device", "Pair phones and remote apps with this server."),
        "ripdock": ("ripdock", "Work with an agent on another computer."),
        "nnrp": ("nnrp", "Serve a model over NNRP, or call such a server."),
        "refine": ("refine", "Check spelling and grammar, in editors and in files."),
        "conform": ("conform", "Judge an implementation of a protocol or spec."),
    },
}
_MODULES = {name: module for group in COMMANDS.values() for name, (module, _) in group.items()}


class _Moorage(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"moorage.cli.commands.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:  # click can suggest only the commands that are loaded.
            raise click.NoSuchCommand(args[0], possibilities=_MODULES, ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for section, group in COMMANDS.items():
            with formatter.section(section):
                formatter.write_dl([(name.ljust(width), text) for name, (_, text) in group.items()])

    def invoke(self, ctx: click.Context) -> Any:
        """The one place where a failure becomes a message and an exit status."""
        try:
            return super().invoke(ctx)
        except MoorageError as error:
            click.echo(
                f"{click.style('Error:', fg='red', bold=True)} {inert(str(error))}", err=True
            )
            if isinstance(error, UsageError):
                ctx.exit(Status.USAGE)
            ctx.exit(Status.EXEC_FAILED if ctx.invoked_subcommand == "exec" else Status.FAILED)
        except KeyboardInterrupt:
            ctx.exit(Status.CANCELLED)


@click.group(cls=_Moorage, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="moorage")
def main() -> None:
    """Run an AI agent so that every shell command is a transaction: sandboxed, seen as a diff,
    approved by its effects, undoable and crash-safe.

    \b
    Try: moorage run -C ~/notes "Move the .log files into a folder named logs"
    """
