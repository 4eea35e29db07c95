"""Diffs a page at a time, since one command can change thousands of files."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct

from moorage.core.effects import Change
from moorage.runtime.diffs import FileDiff
from moorage.runtime.workspace import Workspace


class DiffRange(Struct, forbid_unknown_fields=True):
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=500)] = 100


class DiffPage(Struct, frozen=True):
    """`files` are in the order of the changes, of which there are `total`."""

    total: int
    files: list[FileDiff]


async def diff_page(workspace: Workspace, changes: list[Change], wanted: DiffRange) -> DiffPage:
    files = []
    for change in changes[wanted.offset : wanted.offset + wanted.limit]:
        files.append(await workspace.diff(change))
        await asyncio.sleep(0)
    return DiffPage(len(changes), files)
