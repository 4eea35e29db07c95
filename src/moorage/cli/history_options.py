"""The options of the commands that apply or revert recorded changes."""

from typing import get_args

import click

from moorage.core.text_merge import Keep

only_option = click.option(
    "--only",
    multiple=True,
    type=click.Path(readable=False),
    metavar="PATH",
    callback=lambda _context, _parameter, paths: paths or None,
    help="Just this file or directory, relative to the folder. Repeatable.",
)
keep_option = click.option(
    "--keep",
    type=click.Choice(get_args(Keep), case_sensitive=False),
    help="Where edits overlap, keep the folder's lines, the change's, or both with markers.",
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show what would change, and change nothing."
)
interactive_option = click.option(
    "-p", "--interactive", is_flag=True, help="Step through the files and hunks, and pick."
)
