"""`ripdock`: the App, for any RipDock Runtime."""

import sys
from collections.abc import AsyncIterator
from pathlib import Path

import click

from moorage.app.home import find_home
from moorage.cli.options import Options, shared_options
from moorage.cli.remote_chat import RemoteChat, exchange, lines_of_input
from moorage.cli.remote_display import UpdateDisplay
from moorage.cli.running import asynchronous
from moorage.cli.status import Status
from moorage.cli.terminal import Terminal, has_terminal, print_json
from moorage.core.errors import NotFoundError, StateError, UsageError
from moorage.core.text import inert_line, valid_text
from moorage.protocols.ripdock import App, Profile, Profiles, Vault, pair
from moorage.protocols.ripdock.app import files

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_common = shared_options("as_json")
_runtime = click.option("--runtime", metavar="NAME", help="Which one, if several are paired.")
_agent = click.option("--agent", metavar="ID", help="Which of its agents (default: the first).")
_tolerant = click.option(
    "--tolerant", is_flag=True, help="Accept members that RipDock v1 does not define."
)


def _profiles() -> Profiles:
    return Profiles(Vault(find_home()))


@click.group("ripdock")
def ripdock_command() -> None:
    """Work with an agent on another computer, through RipDock."""


@ripdock_command.command("pair")
@click.argument("target")
@click.option("--code", metavar="DIGITS", help="A pairing code from the operator.")
@click.option("--certificate", type=_FILE, help="Trust this PEM certificate, and no other.")
@click.option("--fingerprint", metavar="SHA256", help="Trust the certificate that has this hash.")
@click.option("--name", help="What to call the Runtime here (default: its address).")
@click.option("--device-name", help="What the operator sees (default: this computer's name).")
@_tolerant
@_common
@asynchronous
async def pair_command(
    options: Options,
    target: str,
    code: str | None,
    certificate: Path | None,
    fingerprint: str | None,
    name: str | None,
    device_name: str | None,
    tolerant: bool,
) -> None:
    """Ask a Runtime to trust this computer, and wait for its operator.

    TARGET is its https:// URL, or the text of its QR code.
    """

    def announce(profile: Profile, state: str = "pendingApproval") -> None:
        device, key = profile.device.device_id, profile.device.public_key_fingerprint
        if options.as_json:
            print_json({"name": profile.name, "device": device, "key": key, "state": state})
        elif state == "trusted":
            Terminal(sys.stdout).line(f"Paired with {profile.name}. Try `moorage ripdock chat`.")
        else:
            Terminal(sys.stdout).line(f"Waiting for approval of {device}, key {key[:16]}.")

    profile = await pair(
        _profiles(),
        target,
        code=code,
        name=name,
        device_name=device_name,
        certificate=certificate.read_text("utf-8-sig", "replace") if certificate else None,
        fingerprint=fingerprint,
        tolerant=tolerant,
        on_waiting=announce,
    )
    announce(profile, "trusted")


@ripdock_command.command("chat")
@click.argument("message", required=False)
@click.option("--file", type=_FILE, help="Send this JPEG, PNG or PDF file with MESSAGE.")
@click.option(
    "--downloads",
    type=click.Path(file_okay=False, path_type=Path),
    default="downloads",
    help="Where the agent's files are saved (default: ./downloads).",
)
@_runtime
@_agent
@_tolerant
@shared_options("newest", "session")
@asynchronous
async def chat_command(
    options: Options,
    message: str | None,
    file: Path | None,
    downloads: Path,
    runtime: str | None,
    agent: str | None,
    tolerant: bool,
) -> int:
    """Talk with the agent, or send one MESSAGE and show the answer.

    With no terminal, each line of standard input is a message. --session names a conversation.
    Exits 75 if the last answer asks for approval: send /approve or /deny with --continue.
    """
    if file and not message:
        raise UsageError("--file needs a message to go with.")
    if file:
        files.load(file)  # A file that cannot be sent must leave no empty conversation behind.
    display = UpdateDisplay(options.as_json)
    async with App(
        _profiles(), runtime, agent=agent, downloads=downloads, tolerant=tolerant
    ) as app:
        conversation = options.session
        if options.newest and not conversation:
            if not (summaries := await app.conversations()):
                raise StateError("There is no conversation to continue.")
            conversation = summaries[0].conversation_id
        if message is None and has_terminal() and not options.as_json:
            await RemoteChat(app, display, conversation).run()
            return Status.DONE
        status = Status.DONE
        async for line in _messages(message):
            conversation = conversation or await app.create()
            status = await exchange(app, display, conversation, line, file)
            if status == Status.CANCELLED:
                break
    return status


async def _messages(given: str | None) -> AsyncIterator[str]:
    if given is not None:
        yield valid_text(given)
    else:
        async for line in lines_of_input():
            yield line


@ripdock_command.command("conversations")
@click.option("--delete", metavar="ID", help="Delete this one first.")
@_runtime
@_agent
@_tolerant
@_common
@asynchronous
async def conversations_command(
    options: Options, delete: str | None, runtime: str | None, agent: str | None, tolerant: bool
) -> None:
    """List an agent's conversations, most recent first."""
    async with App(_profiles(), runtime, agent=agent, tolerant=tolerant) as app:
        if delete and (blocked := await app.delete(delete)):
            raise StateError(f"The Runtime kept it ({inert_line(blocked.reason)}).")
        summaries = await app.conversations()
    if options.as_json:
        print_json(summaries)
        return
    for each in summaries:
        line = f"{each.conversation_id}  {(each.updated_at or '')[:16]}  {each.title or ''}"
        Terminal(sys.stdout).line(inert_line(line))


@ripdock_command.command("list")
@_common
def list_command(options: Options) -> None:
    """List the Runtimes that this computer has paired with."""
    rows = [
        {"name": each.name, "url": each.url, "device": each.device.device_id}
        for each in _profiles().all()
    ]
    if options.as_json:
        print_json(rows)
        return
    for row in rows:
        Terminal(sys.stdout).line(inert_line("{name}  {url}  as {device}".format(**row)))


@ripdock_command.command("forget")
@click.argument("name", required=False)
@_common
def forget_command(options: Options, name: str | None) -> None:
    """Remove a Runtime's identity, and this computer's key for it."""
    profiles = _profiles()
    if not profiles.forget(name := name or profiles.get().name):
        raise NotFoundError(f"No Runtime is paired as {inert_line(name)}.")
    print_json({"forgot": name}) if options.as_json else Terminal(sys.stdout).line("Forgotten.")
