"""The one place where a failure becomes an HTTP response."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct
from starlette.responses import Response

from moorage.core.errors import ConflictError, MoorageError
from moorage.core.file_conflict import FileConflict
from moorage.core.text import valid_text

_STATUSES = {
    "usage": 400,
    "bad_archive": 400,
    "not_found": 404,
    "wrong_state": 409,
    "conflict": 409,
    "model": 502,
    "lease": 503,
    "unavailable": 503,
    "sandbox": 503,
}


class ErrorDetail(Struct, frozen=True):
    """`code` is stable. `paths` are those of a conflict, and `files` show both of its sides."""

    code: str
    message: str
    paths: tuple[str, ...] = ()
    files: tuple[FileConflict, ...] = ()


class ErrorReply(Struct, frozen=True):
    error: ErrorDetail


class Problem(Exception):
    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = headers


def response_for(error: Problem | MoorageError) -> Response:
    details = (error.paths, error.files) if isinstance(error, ConflictError) else ((), ())
    body = msgspec.json.encode(
        ErrorReply(ErrorDetail(error.code, valid_text(str(error)), *details))
    )
    if isinstance(error, Problem):
        return Response(body, error.status, error.headers, "application/json")
    return Response(body, _STATUSES.get(error.code, 500), media_type="application/json")
