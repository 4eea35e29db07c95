"""Options for commands that open no workspace, and so should not load the runtime."""

import click

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Write only JSON to standard output."
)
# Accepted, so that a script can give it to every command.
unused_folder_option = click.option("-C", hidden=True, expose_value=False)
