"""Errors that a person can act on. Each names its cause and, where there is one, its remedy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from moorage.core.file_conflict import FileConflict


class MoorageError(Exception):
    """The base of every expected failure. `code` is stable; the wording is not."""

    code: ClassVar[str] = "error"

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.cause = cause
        self.remedy = remedy


class UsageError(MoorageError):
    """An argument, setting or file from the user is not acceptable."""

    code = "usage"


class NotFoundError(MoorageError):
    code = "not_found"


class StateError(MoorageError):
    """The request is well formed, but not possible in the present state."""

    code = "wrong_state"


class ConflictError(MoorageError):
    """Going on would overwrite changes that Moorage did not make. Nothing was changed.

    `files` shows both sides of those `paths` that could be settled by keeping one of them.
    """

    code = "conflict"

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        paths: Sequence[str] = (),
        files: "Sequence[FileConflict]" = (),
    ) -> None:
        super().__init__(cause, remedy)
        self.paths = tuple(paths)
        self.files = tuple(files)


class StoreError(MoorageError):
    code = "store"


class LeaseError(StoreError):
    """Another process holds the workspace, or has taken it over."""

    code = "lease"


class OutageError(StoreError):
    """A server that the store rests on does not answer. The work can go on when it does."""

    code = "unavailable"


class SandboxError(MoorageError):
    code = "sandbox"


class ModelError(MoorageError):
    """A model could not answer, after any retries that were safe."""

    code = "model"


class ContextTooLongError(ModelError):
    code = "context_too_long"


class InvalidReplyError(ModelError):
    """The model's reply could not be used. Told why, the model may do better."""
