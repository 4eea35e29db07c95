"""What export, `status`, `fsck` and `gc` report."""

from msgspec import Struct


class ExportReport(Struct, frozen=True):
    """`not_carried` has a sentence for each kind of thing that the archive lacks."""

    size: int
    digest: str
    not_carried: list[str]


class CheckReport(Struct, frozen=True):
    ok: bool
    problems: list[str]
    events: int
    blobs: int


class GarbageReport(Struct, frozen=True):
    """Turns from before `expired_before` may no longer be undone, diffed or forked from."""

    blobs: int
    size: int
    expired_before: str


class SizeReport(Struct, frozen=True):
    """`size` is the bytes that the history takes, with its log, or null if the store cannot say."""

    size: int | None
    retention_bytes: int
    retention_days: float
