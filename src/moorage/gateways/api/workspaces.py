"""Operations on whole workspaces."""

import asyncio
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated
from urllib.parse import quote

from msgspec import Meta, Struct
from starlette.responses import Response, StreamingResponse

from moorage.core.catalog import Arrival, WorkspaceInfo
from moorage.core.errors import MoorageError, UsageError
from moorage.gateways.api.operations import WORKSPACE, Call, Operations

_ARCHIVE_LIMIT = 16 << 30
_TAR = "application/x-tar"

operations = Operations()


class NewWorkspace(Struct, forbid_unknown_fields=True):
    """With `folder`, an absolute path on the server, attach it. Otherwise own the files."""

    folder: str | None = None
    name: Annotated[str, Meta(max_length=200)] = "workspace"


class Destination(Struct, forbid_unknown_fields=True):
    """A missing or empty folder on the server. Without one, the new workspace owns its files."""

    folder: str | None = None


class Fork(Destination):
    turn: str | None = None


class Import(Destination):
    """`name` is what an error calls the archive."""

    name: Annotated[str, Meta(max_length=255)] = "the archive"


class WorkspaceFilter(Struct):
    forgotten: bool = False


class WorkspaceChange(Struct, forbid_unknown_fields=True):
    """One that is `forgotten` is left out of the list. Its files and its history stay."""

    name: Annotated[str, Meta(max_length=200)] | None = None
    forgotten: bool | None = None


@operations.add("GET", "/v1/workspaces", needs=("read",))
async def list_workspaces(call: Call, query: WorkspaceFilter) -> list[WorkspaceInfo]:
    """List the workspaces that the token reaches, newest first."""
    infos = [info for info in await call.pool.infos() if call.grant.reaches(info.id)]
    if call.labels is None:
        return infos
    return await asyncio.to_thread(call.labels.named, infos, forgotten=query.forgotten)


@operations.add("POST", "/v1/workspaces", status=201)
async def create_workspace(call: Call, body: NewWorkspace) -> WorkspaceInfo:
    """Make a workspace, or get the one that a folder already has."""
    folder = _absolute(body.folder)
    workspace = await (call.pool.attach(folder) if folder else call.pool.create(body.name))
    if call.labels:
        await asyncio.to_thread(call.labels.change, workspace.id, forgotten=False)
    return await described(call, workspace.id)


@operations.add("GET", WORKSPACE)
async def get_workspace(call: Call) -> WorkspaceInfo:
    """Describe a workspace."""
    return await described(call, call.part("workspace"))


@operations.add("PATCH", WORKSPACE)
async def change_workspace(call: Call, body: WorkspaceChange) -> WorkspaceInfo:
    """Rename a workspace, or forget it."""
    info = await call.pool.info(call.part("workspace"))
    if call.labels is None:
        raise UsageError("This server keeps no names for workspaces.")
    name = body.name and body.name.strip()
    await asyncio.to_thread(call.labels.change, info.id, name, body.forgotten)
    return await described(call, info.id)


@operations.add("POST", WORKSPACE + "/fork", status=201)
async def fork_workspace(call: Call, body: Fork) -> Arrival:
    """Copy the workspace as it was at the end of `turn`, or as it is."""
    workspace = await call.workspace()
    turn = body.turn and (await workspace.turn(body.turn)).id
    folder = _absolute(body.folder)
    return await call.while_connected(workspace.maintenance.fork(folder, turn or None))


@operations.add("GET", WORKSPACE + "/export", gives=_TAR)
async def export_workspace(call: Call) -> Response:
    """Download the files and the whole history.

    The header `Moorage-Not-Carried` holds, percent-encoded, a line for each kind of thing left out.
    """
    workspace = await call.workspace()
    with tempfile.TemporaryDirectory(prefix="moorage-export-") as directory:
        report = await workspace.maintenance.export(path := Path(directory) / "export.tar")
        archive = path.open("rb")  # It outlives its name.
    headers = {
        "Content-Length": str(report.size),
        "Content-Disposition": f'attachment; filename="{workspace.id}.tar"',
        "Moorage-Not-Carried": quote("\n".join(report.not_carried)[:2000]),
    }
    return StreamingResponse(_chunks(archive), headers=headers, media_type=_TAR)


@operations.add("POST", "/v1/imports", status=201, takes=_TAR)
async def import_workspace(call: Call, query: Import) -> Arrival:
    """Make a workspace from an export of up to 16 GiB. If the client gives up, nothing is made."""
    folder = _absolute(query.folder)
    async with call.body_file(_ARCHIVE_LIMIT) as archive:
        path = Path(archive.name)
        try:
            return await call.while_connected(call.pool.import_archive(path, folder))
        except MoorageError as error:
            raise type(error)(error.cause.replace(path.name, query.name), error.remedy) from error


async def described(call: Call, id: str) -> WorkspaceInfo:
    info = await call.pool.info(id)
    return (await asyncio.to_thread(call.labels.named, [info]))[0] if call.labels else info


def _absolute(folder: str | None) -> Path | None:
    if folder is not None and (not os.path.isabs(folder) or "\0" in folder or len(folder) > 4000):
        raise UsageError("`folder` must be an absolute path on the server.")
    return None if folder is None else Path(folder)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(1 << 20):
            yield chunk
