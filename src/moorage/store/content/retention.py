"""Choosing the content that a workspace lets go, by age and by size. Events are never dropped."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby

import msgspec
from msgspec import Struct

from moorage.core import events
from moorage.core.effects import Change, steps_of
from moorage.core.omissions import Omission
from moorage.core.retention import Retention
from moorage.store.content.table import Row
from moorage.store.snapshot import Naming, Snapshot, namings

_HEADROOM = 0.2
"""The share of the budget that is left free, or every command would have to drop something."""


class Plan(Struct, frozen=True):
    """`expired` and `evicted` name what goes for its age and for the budget.

    `moves_horizon` says that `expired_before` must move. `counted` is the size of what stays and
    counts against the budget.
    """

    expired: set[str]
    evicted: list[Omission]
    chunks: list[str]
    moves_horizon: bool
    counted: int


class _Changes(Struct):
    changes: list[Change] = []


def plan_for(snapshot: Snapshot, retention: Retention, in_use: Collection[str] = ()) -> Plan:
    """`in_use` names the blobs of commits that are still to come."""
    rows = {row.name: row for row in snapshot.blobs.table.inventory()}
    manifest, latest = snapshot.manifest, _latest_turns(snapshot)
    recent, kept, promised, migrated = {*in_use}, {*retention.in_use}, set[str](), set[str]()
    for event in namings(snapshot.records):
        if event.is_open:
            kept |= event.digests
        if event.at >= retention.before or (retention.is_automatic and event.turn in latest):
            recent |= event.digests
        if event.at >= manifest.expired_before:
            promised |= event.digests
        if event.at <= manifest.migrated_through:
            migrated |= event.digests
    files = {entry.digest for entry in snapshot.stored_files().values() if entry.digest}
    staying = recent | kept | files | (migrated if retention.is_automatic else set())
    known = {name for name, row in rows.items() if not row.is_chunk}
    expired = (known | {each.digest for each in snapshot.blobs.table.omissions()}) - staying
    account = _Account(rows, staying & known, exempt=migrated | files)
    evicted: list[Omission] = []
    if retention.budget is not None and account.size > retention.budget:
        groups = [*_in_order_of_eviction(snapshot, retention, latest, account.counted - kept)]
        evicted = account.evict(groups, retention.budget)
    chunks = [name for name, row in rows.items() if row.is_chunk]
    return Plan(expired, evicted, chunks, not expired.isdisjoint(promised), account.size)


class _Account:
    """The size of some blobs together, in which a shared chunk counts once."""

    def __init__(self, rows: Mapping[str, Row], blobs: set[str], exempt: set[str]) -> None:
        self._rows = rows
        self.counted = blobs - exempt
        self._users = Counter(part for digest in blobs for part in self._parts(digest))
        free = {part for digest in blobs & exempt for part in self._parts(digest)}
        self.size = sum(rows[part].length for part in self._users.keys() - free)

    def evict(self, groups: list[list[Omission]], budget: int) -> list[Omission]:
        """Take whole groups, from the first, until the rest fits."""
        target = budget * (1 - _HEADROOM)
        sizes = [self.size, *(self._release(group) for group in groups)]
        # If the content that must stay is over the target by itself, do not count it.
        excess = sizes[-1] if sizes[-1] > target else 0
        enough = next(index for index, size in enumerate(sizes) if size - excess <= target)
        if sizes[0] - excess <= budget:
            enough = 0
        self.size = sizes[enough] - excess
        return [omission for group in groups[:enough] for omission in group]

    def _release(self, group: Iterable[Omission]) -> int:
        for part in (part for omission in group for part in self._parts(omission.digest)):
            self._users[part] -= 1
            if not self._users[part]:
                self.size -= self._rows[part].length
        return self.size

    def _parts(self, digest: str) -> set[str]:
        return {digest, *(name for name, _ in self._rows[digest].chunks() if name in self._rows)}


def _latest_turns(snapshot: Snapshot) -> set[str]:
    """The newest turn, and the one that `undo` or `redo` would start with."""
    newest = "SELECT {} ORDER BY number DESC LIMIT 1".format
    queries = map(newest, ("id FROM turns", "turn FROM journal"))
    return {turn for query in queries for (turn,) in [*snapshot.records.rows(query)]}


def _in_order_of_eviction(
    snapshot: Snapshot, retention: Retention, latest: set[str], candidates: set[str]
) -> Iterator[list[Omission]]:
    """Output first and then the rest, each from the oldest, in groups that one event last used."""
    ranks: dict[str, tuple[bool, int]] = {}
    omissions: dict[str, Omission] = {}
    spared: set[str] = set()
    for event in namings(snapshot.records):
        if event.digests.isdisjoint(candidates):
            continue
        output = _build_output_in(event, retention)
        for digest in event.digests & candidates:
            is_output = digest in output or event.type == events.CommandFinished.type
            rank = not is_output, event.number
            if rank >= ranks.get(digest, rank):
                ranks[digest], omissions[digest] = rank, output.get(digest) or Omission(digest, 0)
            if event.turn in latest and digest not in output:
                spared.add(digest)
    ordered = sorted(ranks.keys() - spared, key=ranks.__getitem__)
    for _, group in groupby(ordered, key=ranks.__getitem__):
        yield [omissions[digest] for digest in group]


def _build_output_in(event: Naming, retention: Retention) -> dict[str, Omission]:
    """The blobs that the event names only as build output, which its files may stand in for."""
    if not event.type.startswith("effects."):
        return {}
    output: dict[str, Omission] = {}
    others: set[str] = set()
    for step in steps_of(msgspec.json.decode(event.data, type=_Changes).changes):
        is_output = retention.is_output(step.root, step.path)
        for entry in filter(None, (step.before, step.after)):
            if is_output and entry.digest:
                output[entry.digest] = Omission(entry.digest, entry.size, step.root, step.path)
            elif entry.digest:
                others.add(entry.digest)
    return {digest: each for digest, each in output.items() if digest not in others}
