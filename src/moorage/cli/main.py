"""The `moorage` command. It knows each subcommand's summary, so `--help` loads none of them."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from moorage.cli.groups import LazyGroup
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
        "wrap": ("wrap", "Run another agent, or any program, with undo and review."),
        "shell": ("wrap", "Run your shell, with undo for each command."),
        "approve": ("approvals", "Apply what is waiting for approval."),
        "deny": ("approvals", "Refuse what is waiting for approval."),
        "rules": ("rules", "List what is allowed without asking."),
        "status": ("unfinished", "Show what is running, waiting or interrupted."),
        "resume": ("unfinished", "Go on with a turn that was interrupted."),
    },
    "History": {
        "log": ("history", "List turns and what they changed."),
        "diff": ("history", "Show pending changes, or those of any turns."),
        "undo": ("revisions", "Take back a turn, or some of its files."),
        "redo": ("revisions", "Put back what was undone last."),
        "restore": ("revisions", "Revert every turn after one."),
        "apply": ("revisions", "Apply changes that conflicted, timed out or were denied."),
        "sessions": ("sessions", "List this folder's sessions."),
        "events": ("sessions", "Show the events of a session."),
    },
    "Branches": {
        "branch": ("branches", "List, drop and recover private versions of the folder."),
        "merge": ("branches", "Apply a branch's changes to the folder."),
    },
    "Workspaces": {
        "serve": ("serve", "Serve the page, the HTTP API and RipDock."),
        "worker": ("worker", "Run a cluster's turns."),
        "token": ("token", "Give limited access to the API."),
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
        "mcp": ("mcp", "Give another agent a sandboxed shell with undo, over MCP."),
        "acp": ("acp", "Be the agent of an editor, over the Agent Client Protocol."),
        "device": ("device", "Pair phones and remote apps with this server."),
        "ripdock": ("ripdock", "Work with an agent on another computer."),
        "nnrp": ("nnrp", "Serve a model over NNRP, or call such a server."),
        "refine": ("refine", "Check spelling and grammar, in editors and in files."),
        "conform": ("conform", "Judge an implementation of a protocol or spec."),
    },
    "Help": {
        "help": ("helping", "Show a command's help."),
        "completion": ("helping", "Print the completion script for a shell."),
    },
}


def _load(name: str, module: str) -> click.Command:
    loaded = import_module(f"moorage.cli.commands.{module}")
    command: click.Command = getattr(loaded, f"{name}_command")
    return command


class _Moorage(LazyGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            advice = "Options follow the command, as in `moorage log -C DIR`."
            raise click.UsageError(f"{error.message} {advice}", ctx) from None

    def invoke(self, ctx: click.Context) -> Any:
        """The one place where a failure becomes a message and an exit status."""
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if ctx.invoked_subcommand not in ("run", "exec") or error.possibilities:
                raise
            advice = "If it is part of the text, quote the whole text, or put -- before it."
            raise click.UsageError(f"{error.message} {advice}", error.ctx) from None
        except BrokenPipeError:
            raise  # The reader has had enough, and click ends quietly.
        except (MoorageError, OSError) as error:
            message = str(error) if isinstance(error, MoorageError) else _explained(error)
            click.echo(f"{click.style('Error:', fg='red', bold=True)} {inert(message)}", err=True)
            if isinstance(error, UsageError):
                ctx.exit(Status.USAGE)
            passes_status_on = ctx.invoked_subcommand in ("exec", "wrap", "shell")
            ctx.exit(Status.EXEC_FAILED if passes_status_on else Status.FAILED)
        except KeyboardInterrupt:
            ctx.exit(Status.CANCELLED)


def _explained(error: OSError) -> str:
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again at exit, and report it a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    try:
        os.getcwd()
    except FileNotFoundError:
        return "The current folder is gone. Change to another."
    reason = error.strerror or error
    return f"{error.filename}: {reason}." if error.filename else f"{reason}."


@click.group(
    cls=_Moorage,
    sections=COMMANDS,
    load=_load,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, prog_name="moorage")
def main() -> None:
    """Run an AI agent so that every shell command is a transaction: sandboxed, seen as a diff,
    approved by its effects, undoable and crash-safe.

    \b
    Try: moorage run -C ~/notes "Move the .log files into a folder named logs"
    """
