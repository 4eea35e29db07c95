"""`rules`."""

import sys

import click

from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.cli.terminal import Terminal, print_json
from moorage.core.text import inert_line
from moorage.runtime.policy.rules import describe_rule


@click.command("rules")
@click.option("--forget", is_flag=True, help="First drop those that a cluster's workspace keeps.")
@shared_options("folder")
@asynchronous
async def rules_command(options: Options, forget: bool) -> None:
    """List what is allowed here without asking, by the settings or by "always allow"."""
    async with options.workspace() as workspace:
        if forget:
            workspace.forget_rules()
        rules = workspace.rules()
    if options.as_json:
        print_json(rules)
        return
    lines = [inert_line(describe_rule(rule)) for rule in rules]
    Terminal(sys.stdout).line("\n".join(lines) or "No rule holds here.")
