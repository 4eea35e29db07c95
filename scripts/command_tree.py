"""Every command of `moorage`, for the reference and the tests."""

from collections.abc import Iterator

import click

from moorage.cli import main


def commands(context: click.Context | None = None) -> Iterator[click.Context]:
    """Each command's context, with a group before its members."""
    context = context or click.Context(main, info_name="moorage", **main.context_settings)
    yield context
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            command = group.get_command(context, name)
            assert command is not None
            yield from commands(click.Context(command, context, name))
