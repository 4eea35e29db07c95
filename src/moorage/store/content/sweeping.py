"""Carrying out a retention plan, and giving the space back. Everything blocks.

A crash between any two steps leaves all that should stay readable, and the next run finishes.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from moorage.core.errors import NotFoundError
from moorage.core.records import timestamp
from moorage.core.retention import Retention
from moorage.store.content.chunking import Streams, in_one_pack
from moorage.store.content.reading import Blobs
from moorage.store.content.retention import Plan
from moorage.store.content.table import ContentTable, Row, size_of_pack
from moorage.store.manifest import Manifest


def with_horizon(manifest: Manifest, plan: Plan, retention: Retention) -> Manifest:
    """Save this before the sweep, so that no blob is ever missing without an explanation."""
    horizon = retention.before if plan.moves_horizon else ""
    return replace(manifest, expired_before=max(horizon, manifest.expired_before))


def as_collected(manifest: Manifest, plan: Plan, size: int) -> Manifest:
    return replace(manifest, collected_at=timestamp(), uncounted=max(size - plan.counted, 0))


def sweep(table: ContentTable, plan: Plan) -> int:
    """Delete rows, and return how many blobs went."""
    evicted = {omission.digest for omission in plan.evicted}
    table.add_omissions(plan.evicted)
    count = table.remove(plan.expired | evicted)
    table.remove_omissions(plan.expired)
    listed = {name for row in table.inventory() for name, _ in row.chunks()}
    table.remove([name for name in plan.chunks if name not in listed])
    return count


def compact(table: ContentTable, packs: Iterable[str], retention: Retention) -> None:
    """Delete or shrink the packs that have lost rows. `packs` were in use before the sweep."""
    blobs = Blobs(table, {})
    unused = {*packs, *table.abandoned_packs()}
    in_use = rows_by_pack(table)
    for pack in unused - in_use.keys():
        table.delete_pack(pack)
    for pack, rows in in_use.items():
        with suppress(NotFoundError):  # It is left as it is, for `fsck` to report.
            if rows[0].is_whole_pack:
                if not retention.is_automatic:
                    _cut_into_chunks(blobs, rows[0], pack)
            elif sum(row.length for row in rows) < size_of_pack(pack):
                _shrink(blobs, rows, pack)


def rows_by_pack(table: ContentTable) -> dict[str, list[Row]]:
    packs = defaultdict(list)
    for row in table.inventory():
        if row.pack:
            packs[row.pack].append(row)
    return packs


def _shrink(blobs: Blobs, rows: list[Row], pack: str) -> None:
    rows.sort(key=lambda row: row.start)
    data = blobs.from_pack(pack, 0, rows[-1].start + rows[-1].length)
    kept = [row._replace(data=data[row.start : row.start + row.length]) for row in rows]
    blobs.table.add(in_one_pack(blobs.table, kept), replace=True)
    blobs.table.delete_pack(pack)


def _cut_into_chunks(blobs: Blobs, whole: Row, pack: str) -> None:
    """Store a blob of format 1 as new ones are stored."""
    row = Streams(blobs.table).store(blobs.blocks_of(whole), whole.size)
    if row.name == whole.name:
        blobs.table.add([row], replace=True)
        blobs.table.delete_pack(pack)
