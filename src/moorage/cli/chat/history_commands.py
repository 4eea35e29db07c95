"""The slash commands that read or apply the history. They take the command line's options."""

import shlex
from typing import Any

import click

from moorage.cli.changes import show_net
from moorage.cli.chat.state import ChatState
from moorage.cli.conflicts import settling
from moorage.cli.history import show_diff, show_log, show_reversal, show_revision
from moorage.cli.history_options import dry_run_option, interactive_option, keep_option, only_option
from moorage.cli.merging import merge_branch
from moorage.cli.picking import pick_or_refuse
from moorage.cli.terminal import print_json
from moorage.core.errors import UsageError
from moorage.core.records import TurnInfo
from moorage.runtime.control.turn_handle import Turn

_SHOWN_TURNS = 20
_optional = click.argument("subject", metavar="ID", required=False)
_required = click.argument("subject", metavar="ID")


def _parsed(argument: str, *parameters: Any) -> dict[str, Any]:
    command = click.Command(None, add_help_option=False)
    for parameter in parameters:
        parameter(command)
    try:
        return command.make_context(None, shlex.split(argument)).params
    except (click.UsageError, ValueError) as error:
        cause = error.format_message() if isinstance(error, click.UsageError) else str(error)
        raise UsageError(f"{cause.rstrip('.')}.", "Nothing was done.") from error


def _is_in_effect(merge: TurnInfo) -> bool:
    return merge.state == "completed" and not merge.undone


async def undo(chat: ChatState, argument: str) -> None:
    given = _parsed(argument, _optional, only_option, keep_option)
    session = await chat.session_for(_is_in_effect)
    undone = await settling(
        lambda keep: session.undo(given["subject"], only=given["only"], keep=keep),
        given["keep"],
        may_ask=True,
    )
    if undone.turn != chat.merge:
        chat.merge = None
    await show_reversal(chat.terminal, chat.workspace, undone)


async def redo(chat: ChatState, argument: str) -> None:
    given = _parsed(argument, _optional, keep_option)
    session = await chat.session_for(lambda merge: merge.undone or merge.partly_undone)
    redone = await settling(
        lambda keep: session.redo(given["subject"], keep=keep), given["keep"], may_ask=True
    )
    await show_reversal(chat.terminal, chat.workspace, redone)


async def restore(chat: ChatState, argument: str) -> None:
    given = _parsed(argument, _required, keep_option)
    revision = await settling(
        lambda keep: chat.session.restore(given["subject"], keep=keep), given["keep"], may_ask=True
    )
    await show_revision(chat.terminal, chat.workspace, revision, "Restored")


async def apply(chat: ChatState, argument: str) -> None:
    force = click.option("--force", is_flag=True)
    given = _parsed(argument, _required, only_option, keep_option, force)
    subject, side = given.pop("subject"), given.pop("keep")
    revision = await settling(
        lambda keep: chat.workspace.apply(subject, keep=keep, **given),
        side,
        may_ask=True,
    )
    await show_revision(chat.terminal, chat.workspace, revision, "Applied")


async def merge(chat: ChatState, argument: str) -> None:
    given = _parsed(argument, _optional, only_option, keep_option, dry_run_option)
    if not (name := given.pop("subject") or (await chat.session.info()).branch):
        raise UsageError("This session is not on a branch.", "Name one: /branch lists them.")
    mode, _ = await chat.session.choices()
    result, _ = await merge_branch(chat.options, chat.workspace, name, mode=mode, **given)
    if result.outcome != "discarded":
        chat.merge = (await chat.workspace.branch(name).merges())[0].id
    if chat.options.as_json:
        print_json(result)


async def approve(chat: ChatState, argument: str) -> Turn:
    """The argument is an ID, so "/approve not yet" approves nothing."""
    given = _parsed(argument, _optional, only_option, keep_option, interactive_option)
    approval = await chat.workspace.approval(given.pop("subject"), await chat.deciding())
    if given.pop("interactive") and approval.changes:
        if (picked := await pick_or_refuse(chat.workspace, approval.changes)).is_empty:
            return await chat.workspace.decide(approval.id, approved=False)
        given |= {"only": picked.only, "hunks": picked.hunks}
    return await chat.workspace.decide(approval.id, approved=True, **given)


async def diff(chat: ChatState, argument: str) -> None:
    since, net = click.option("--since"), click.option("--net", is_flag=True)
    given = _parsed(argument, _optional, since, net)
    if sum(map(bool, given.values())) > 1:
        raise UsageError("Give only one of an ID, --since and --net.")
    if given["net"]:
        changes = await chat.session.changes()
    elif given["since"]:
        changes = await chat.workspace.changes_since(given["since"], chat.session.id)
    else:
        await show_diff(chat.terminal, chat.workspace, given["subject"], await chat.deciding())
        return
    await show_net(chat.terminal, chat.workspace, changes)


async def log(chat: ChatState, argument: str) -> None:
    turns = await chat.workspace.turns(chat.session.id, _SHOWN_TURNS, path=argument or None)
    if argument and not turns:
        chat.terminal.line(f"No turn of this session has changed {argument}.")
    else:
        await show_log(chat.terminal, chat.workspace, turns)
