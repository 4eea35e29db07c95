"""`sessions` and `events`."""

import sys

import click
import msgspec
from msgspec.structs import replace

from moorage.cli.options import Options, shared_options
from moorage.cli.running import asynchronous
from moorage.cli.terminal import Terminal, print_json
from moorage.cli.times import local_time
from moorage.cli.usage import describe_cost

_DATA_WIDTH = 160


@click.command("sessions")
@shared_options("folder")
@asynchronous
async def sessions_command(options: Options) -> None:
    """List this folder's sessions, newest first."""
    async with replace(options, mode=None, model=None).workspace() as workspace:
        sessions = [
            await (await workspace.session(info.id)).outlook()
            for info in await workspace.sessions()
        ]
    if options.as_json:
        print_json(sessions)
        return
    terminal = Terminal(sys.stdout)
    if not sessions:
        terminal.line("This folder has no session yet.")
    for session in sessions:
        tokens = session.usage.input_tokens + session.usage.output_tokens
        terminal.write(session.id, fg="yellow")
        terminal.write(f"  {local_time(session.updated_at)}  {session.mode:<9}  ", dim=True)
        terminal.write(session.title)
        terminal.write(
            f"  ({tokens:,} tokens, {describe_cost(session.usage)})" if tokens else "", dim=True
        )
        terminal.end_line()


@click.command("events")
@click.option(
    "--after",
    type=click.IntRange(0, 2**62),
    default=0,
    metavar="SEQ",
    help="Begin after this event.",
)
@click.option("--follow", is_flag=True, help="Go on showing new events until interrupted.")
@shared_options("session")
@asynchronous
async def events_command(options: Options, after: int, follow: bool) -> None:
    """Show the events of a session (default: the newest), one a line."""
    terminal = Terminal(sys.stdout)
    async with options.workspace() as workspace:
        session = await workspace.session(options.session)
        async for event in session.events(after, follow=follow):
            if options.as_json:
                print_json(event)
                continue
            data = msgspec.json.encode(event.data).decode()
            terminal.write(f"{event.seq:>5}  {event.type:<20}")
            terminal.write(data if len(data) <= _DATA_WIDTH else data[:_DATA_WIDTH] + "…", dim=True)
            terminal.end_line()
