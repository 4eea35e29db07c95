"""`chat`."""

import click

from moorage.cli.chat.loop import converse
from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous


@click.command("chat")
@shared_options(branch=True)
@asynchronous
async def chat_command(options: Options) -> int:
    """Talk with the agent. Type /help for the commands.

    Typing during a turn steers it, and Esc interrupts it. --continue takes the newest session in
    which the agent has worked. Without a terminal, each line of standard input is one
    message.
    """
    async with options.workspace() as workspace:
        return await converse(options, workspace)
