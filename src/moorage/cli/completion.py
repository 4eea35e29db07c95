"""What the shell offers for an argument.

Looking changes nothing and never waits for a cluster, and a failure offers nothing.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from moorage.app.home import find_home
from moorage.core.errors import MoorageError
from moorage.core.events import ApprovalRequested
from moorage.core.store import WorkspaceStore
from moorage.core.text import inert_line

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_NEWEST = 50

Completer = Callable[[click.Context, click.Parameter, str], "list[CompletionItem[str]]"]


def _offering(find: Callable[[click.Context], Mapping[str, str] | Iterable[str]]) -> Completer:
    """`find` gives the values, or each with its description."""

    def complete(
        context: click.Context, parameter: click.Parameter, typed: str
    ) -> "list[CompletionItem[str]]":
        from click.shell_completion import CompletionItem

        with suppress(MoorageError, OSError):
            found = find(context)
            described = found if isinstance(found, Mapping) else dict.fromkeys(found, "")
            return [
                CompletionItem(inert_line(value), help=inert_line(text))
                for value, text in described.items()
                if value.startswith(typed)
            ]
        return []

    return complete


def _from_history(read: Callable[[WorkspaceStore], Awaitable[dict[str, str]]]) -> Completer:
    async def find(context: click.Context) -> dict[str, str]:
        from moorage.store.sqlite.catalog import SqliteCatalog

        folder = os.path.realpath(os.path.expanduser(context.params.get("folder") or "."))
        catalog, named = SqliteCatalog(find_home()), context.params.get("workspace_id")
        for info in await catalog.workspaces():
            if (info.id == named if named else info.folder == folder) and not info.detached:
                store = await catalog.open(info.id)
                try:
                    return await read(store)
                finally:
                    await store.close()
        return {}

    return _offering(lambda context: asyncio.run(find(context)))


@_from_history
async def sessions(store: WorkspaceStore) -> dict[str, str]:
    return {session.id: session.title for session in await store.sessions(_NEWEST)}


@_from_history
async def branches(store: WorkspaceStore) -> dict[str, str]:
    return {session.branch: "" for session in await store.sessions() if session.branch}


@_from_history
async def turns(store: WorkspaceStore) -> dict[str, str]:
    return {turn.id: turn.title for turn in await store.turns(None, limit=_NEWEST)}


@_from_history
async def approvals(store: WorkspaceStore) -> dict[str, str]:
    pending = (event.data for event in await store.pending_approvals())
    return {each.id: each.command[:80] for each in pending if isinstance(each, ApprovalRequested)}


@_offering
def connectors(context: click.Context) -> Iterable[str]:
    from moorage.connectors.registry import Registry

    return list(Registry(find_home()).read().connectors)


@_offering
def sandboxes(context: click.Context) -> Iterable[str]:
    from moorage.sandbox.selection import BUILT_IN

    return list(BUILT_IN)


models = _offering(lambda _: ("anthropic:", "openai:", "ollama:", "nnrp:", "local"))
