"""`conform`: the kit's own commands, and one for each suite."""

from importlib import import_module

import click

from moorage.cli.commands.conform.suites import SUITES, load

# Each command's module beside this one, where it is `NAME_command`, and its summary.
_KIT = {
    "list": ("catalogue", "List the cases."),
    "show": ("catalogue", "Show one case's rule and what it needs."),
    "report": ("output", "Render saved reports, or compare several."),
    "self-test": ("proving", "Prove that the suites catch seeded faults."),
    "verify": ("packages", "Check contract packages, offline."),
    "seal": ("packages", "Write a contract package's manifest."),
    "pull": ("packages", "Fetch a protocol maker's package at its pinned commit."),
}


class _Conform(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*SUITES, *_KIT]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in SUITES:
            return load(cmd_name).command
        if cmd_name not in _KIT:
            return None
        module = import_module(f"{__name__}.{_KIT[cmd_name][0]}")
        command: click.Command = getattr(module, f"{cmd_name.replace('-', '_')}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for section, table in (("Suites", SUITES), ("The kit", _KIT)):
            if rows := [(name.ljust(width), text) for name, (_, text) in table.items()]:
                with formatter.section(section):
                    formatter.write_dl(rows)


@click.group("conform", cls=_Conform)
def conform_command() -> None:
    """Judge an implementation of a protocol or of Moorage's own specs."""
