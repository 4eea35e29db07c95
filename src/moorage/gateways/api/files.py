"""Operations on the folder's files and on stored content."""

import base64
import hashlib
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.responses import Response, StreamingResponse

from moorage.core.effects import Change
from moorage.core.errors import UsageError
from moorage.core.records import new_id
from moorage.core.store import FileInfo
from moorage.gateways.api.operations import SESSION, WORKSPACE, Call, Operations
from moorage.gateways.api.paging import Paged
from moorage.runtime.workspace import Workspace

_UPLOAD_LIMIT = 1 << 30
_BYTES = "application/octet-stream"
_CHUNK = 1 << 20

operations = Operations()


class Location(Struct, forbid_unknown_fields=True):
    """A path relative to the folder. `path_base64` gives one that is not UTF-8."""

    path: str = ""
    path_base64: str | None = None

    def exact(self) -> bytes:
        if self.path_base64 is None:
            return self.path.encode()
        try:
            return base64.b64decode(self.path_base64, validate=True)
        except ValueError as error:
            raise UsageError("path_base64 is not base64.") from error


class UploadLocation(Location):
    replace: bool = False


class Directory(Location):
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=0)] | None = None
    directories_first: bool = False


class FileStart(Location):
    size: Annotated[int, Meta(ge=1, le=32 << 20)] = _CHUNK


@operations.add("GET", WORKSPACE + "/files")
async def list_files(call: Call, query: Directory) -> list[FileInfo]:
    """List a directory. No link is followed."""
    found = await (await call.workspace()).files.directory(query.exact())
    if query.directories_first:
        found.sort(key=lambda info: info.type != "directory")
    return Paged(offset=query.offset, limit=query.limit).of(found)


@operations.add("GET", WORKSPACE + "/file/digest")
async def digest_file(call: Call, query: FileStart) -> str:
    """Give the SHA-256 of a file's first `size` bytes, to tell whether they have changed."""
    digest, wanted = hashlib.sha256(), query.size
    async for chunk in (await call.workspace()).files.read(query.exact()):
        digest.update(chunk[:wanted])
        if (wanted := wanted - len(chunk)) <= 0:
            break
    return digest.hexdigest()


@operations.add("GET", WORKSPACE + "/file", gives=_BYTES)
async def read_file(call: Call, query: Location) -> Response:
    """Download a file. No link is followed."""
    return await _download((await call.workspace()).files.read(query.exact()))


@operations.add("PUT", SESSION + "/file", takes=_BYTES, needs=("run", "approve"))
async def upload_file(call: Call, query: UploadLocation) -> list[Change] | Response:
    """Write a file of up to 1 GiB, as a turn that can be undone.

    A file that exists is a conflict unless `replace` is true. The header `Moorage-Turn` names the
    turn. If the file had that content already, there is no change and no turn.
    """
    workspace, session = await call.workspace(), await call.session()
    async with call.body_file(_UPLOAD_LIMIT) as content:
        changes = await workspace.files.upload(
            session.id, query.exact(), content, replace=query.replace, turn_id=(turn := new_id("t"))
        )
    headers = {"Moorage-Turn": turn} if changes else {}
    return Response(msgspec.json.encode(changes), headers=headers, media_type="application/json")


@operations.add("GET", WORKSPACE + "/blobs/{digest}", gives=_BYTES)
async def read_blob(call: Call) -> Response:
    """Download content that an event names: a version of a file, or a command's raw output."""
    return await _download(_blob(await call.workspace(), call.part("digest")))


async def _blob(workspace: Workspace, digest: str) -> AsyncIterator[bytes]:
    offset = 0
    while chunk := await workspace.read_blob(digest, offset, _CHUNK):
        offset += len(chunk)
        yield chunk


async def _download(chunks: AsyncIterator[bytes]) -> Response:
    first = await anext(chunks, b"")  # What cannot be read fails now, while a status can say so.

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for chunk in chunks:
            yield chunk

    return StreamingResponse(
        whole(), media_type=_BYTES, headers={"Content-Disposition": "attachment"}
    )
