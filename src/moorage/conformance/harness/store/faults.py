"""Faulty stores, each a wrapper around a sound one."""

import asyncio
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from moorage.conformance import Faults
from moorage.conformance.harness.wrapping import Wrapper
from moorage.core import events
from moorage.core.effects import Step
from moorage.core.errors import LeaseError, MoorageError, NotFoundError, StateError, StoreError
from moorage.core.store import Commit, Moment


class FaultyCatalog(Wrapper):
    """Hands out faulty stores. A fault that is a subclass of this breaks the catalog instead."""

    store_fault: type[Wrapper] = Wrapper

    async def attach(self, folder: Path) -> Any:
        return self.store_fault(await self.inner.attach(folder))


def wrapped(catalog: Any, fault: type[Wrapper]) -> Any:
    if issubclass(fault, FaultyCatalog):
        return fault(catalog)
    faulty = FaultyCatalog(catalog)
    faulty.store_fault = fault
    return faulty


faults = Faults[type[Wrapper]]()


@faults.add("store-silent", breaks="WF-6", caught_by="store.log.waiting", timeout=2)
class _NeverWakes(Wrapper):
    async def wait_for_events(self, *_: object) -> None:
        await asyncio.Event().wait()


@faults.add("store-always-close", breaks="WF-4", caught_by="store.log.lasting")
class _CannotRead(Wrapper):
    async def read_events(self, *_: object, **__: object) -> None:
        raise StoreError("The connection is closed.")


@faults.add("store-accept-everything", breaks="WF-7", caught_by="store.log.lifecycle")
class _SwallowsRefusals(Wrapper):
    async def commit(self, commit: Commit) -> Any:
        with suppress(StateError):
            return await self.inner.commit(commit)


@faults.add("counts-from-zero", breaks="WF-1", caught_by="store.log.numbering")
class _CountsFromZero(Wrapper):
    async def read_events(self, *arguments: Any, **filters: Any) -> Any:
        return [
            replace(e, seq=e.seq - 1) for e in await self.inner.read_events(*arguments, **filters)
        ]


@faults.add("event-by-event", breaks="WF-2", caught_by="store.log.atomic")
class _EventByEvent(Wrapper):
    async def commit(self, commit: Commit) -> Any:
        return [await self.inner.commit(replace(commit, payloads=[p])) for p in commit.payloads]


@faults.add("overtaking", breaks="WF-3", caught_by="store.log.order")
class _Overtaking(Wrapper):
    async def commit(self, commit: Commit) -> Any:
        if commit.payloads[0] == events.TextDelta("1"):
            await asyncio.sleep(0.05)
        return await self.inner.commit(commit)


@faults.add("inclusive-cursor", breaks="WF-5", caught_by="store.log.filters")
class _InclusiveCursor(Wrapper):
    async def read_events(self, session: str, after: int = 0, **filters: Any) -> Any:
        return await self.inner.read_events(session, after - 1, **filters)


@faults.add("oldest-first", breaks="WF-8", caught_by="store.records.sessions")
class _OldestFirst(Wrapper):
    async def sessions(self) -> Any:
        return (await self.inner.sessions())[::-1]


@faults.add("one-approval", breaks="WF-10", caught_by="store.records.approvals")
class _KeepsOneApproval(Wrapper):
    async def pending_approvals(self) -> Any:
        return (await self.inner.pending_approvals())[-1:]


@faults.add("shared-lease", breaks="WF-12", caught_by="store.lease.exclusive")
class _SharedLease(Wrapper):
    async def try_lease(self) -> bool:
        await self.inner.try_lease()
        return True


@faults.add("unfenced", breaks="WF-13", caught_by="store.lease.fence")
class _Unfenced(Wrapper):
    async def commit(self, commit: Commit) -> Any:
        with suppress(LeaseError):
            return await self.inner.commit(commit)


@faults.add("ignores-offset", breaks="WF-15", caught_by="store.blobs.content")
class _IgnoresOffset(Wrapper):
    async def read_blob(self, digest: str, offset: int = 0, size: int | None = None) -> Any:
        return await self.inner.read_blob(digest, 0, size)


@faults.add("empty-for-unknown", breaks="WF-16", caught_by="store.blobs.unknown")
class _EmptyForUnknown(Wrapper):
    async def read_blob(self, digest: str) -> Any:
        with suppress(NotFoundError):
            return await self.inner.read_blob(digest)
        return b""


@faults.add("marks-the-folder", breaks="WF-17", caught_by="store.files.attach")
class _MarksTheFolder(FaultyCatalog):
    async def attach(self, folder: Path) -> Any:
        (folder / ".workspace").touch()
        return await self.inner.attach(folder)


@faults.add("loses-modes", breaks="WF-18", caught_by="store.files.apply")
class _LosesModes(Wrapper):
    async def commit(self, commit: Commit) -> Any:
        stored = await self.inner.commit(commit)
        for path in Path(self.inner.roots[0].path).iterdir():
            if path.is_file():
                path.chmod(0o644)
        return stored


@faults.add("trusts-creations", breaks="WF-19", caught_by="store.check.changed")
class _TrustsCreations(Wrapper):
    async def check(self, steps: Sequence[Step], since_ns: int | None) -> Any:
        return await self.inner.check([step for step in steps if step.before], since_ns=since_ns)


@faults.add("ignores-since", breaks="WF-22", caught_by="store.check.since")
class _IgnoresSince(Wrapper):
    async def check(self, steps: Sequence[Step], since_ns: int | None) -> Any:
        return [o for o in await self.inner.check(steps) if o.kind != "expired"]


@faults.add("follows-links", breaks="WF-24", caught_by="store.files.links")
class _FollowsLinks(Wrapper):
    async def read_file(self, path: bytes, offset: int, size: int) -> bytes:
        return Path(self.inner.roots[0].path, os.fsdecode(path)).read_bytes()[offset:][:size]


@faults.add("overwrites-late-edits", breaks="WF-25", caught_by="store.files.late-edit")
class _OverwritesLateEdits(Wrapper):
    async def commit(self, commit: Commit) -> Any:
        for change in commit.files.changes if commit.files else ():
            if change.before:
                Path(self.inner.roots[0].path, change.path).write_bytes(b"1")
        return await self.inner.commit(commit)


@faults.add("tells-first", breaks="WF-26", caught_by="store.files.agreement")
class _TellsWithoutApplying(Wrapper):
    async def commit(self, commit: Commit) -> Any:
        return await self.inner.commit(replace(commit, files=None))


@faults.add("constant-fingerprint", breaks="WF-29", caught_by="store.files.repository")
class _ConstantFingerprint(Wrapper):
    async def repository_fingerprint(self, *_: object) -> str:
        return ""


@faults.add("drops-links", breaks="WF-30", caught_by="store.export.round-trip")
class _DropsOutwardLinks(FaultyCatalog):
    async def import_archive(self, archive: Path, folder: Path, on_progress: Any) -> None:
        await self.inner.import_archive(archive, folder, on_progress)
        for path in filter(Path.is_symlink, list(folder.iterdir())):
            path.unlink()


@faults.add("leaves-a-folder", breaks="WF-33", caught_by="store.import.damage")
class _LeavesAFolder(FaultyCatalog):
    async def import_archive(self, archive: Path, folder: Path, on_progress: Any) -> None:
        try:
            await self.inner.import_archive(archive, folder, on_progress)
        except MoorageError:
            folder.mkdir()
            raise


@faults.add("trusts-imports", breaks="WF-36", caught_by="store.import.marked")
class _TrustsImports(Wrapper):
    async def imported_through(self, session: str) -> int:
        return 0


@faults.add("forks-the-present", breaks="WF-37", caught_by="store.fork.turn")
class _ForksThePresent(FaultyCatalog):
    async def fork(self, id: str, turn: str, folder: Path, on_progress: Any) -> None:
        await self.inner.fork(id, None, folder, on_progress)


@faults.add("greedy-gc", breaks="WF-38", caught_by="store.gc.keeps")
class _GreedyGc(Wrapper):
    async def collect_garbage(self, before: str) -> Any:
        return await self.inner.collect_garbage("2999")


@faults.add("reads-no-deltas", breaks="WF-48", caught_by="store.compact.deltas")
@faults.add("needs-every-blob", breaks="WF-49", caught_by="store.compact.omissions")
class _ReadsOnlyFormatOne(FaultyCatalog):
    async def import_archive(self, archive: Path, folder: Path, on_progress: Any) -> None:
        if any(name in archive.read_bytes() for name in (b"deltas/", b"omissions.jsonl")):
            raise StoreError("The archive has a member that is no part of one.")
        await self.inner.import_archive(archive, folder, on_progress)


@faults.add("stores-versions-whole", breaks="WF-50", caught_by="store.compact.shared")
class _StoresVersionsWhole(Wrapper):
    async def history_size(self) -> int:
        changes = (change for entry in await self.inner.journal() for change in entry.changes)
        return sum(change.after.size for change in changes if change.after)


@faults.add("trusts-any-file", breaks="WF-51", caught_by="store.compact.stand-in")
class _TrustsAnyFile(Wrapper):
    async def read_blob(self, digest: str, offset: int = 0, size: int | None = None) -> Any:
        with suppress(NotFoundError):
            return await self.inner.read_blob(digest, offset, size)
        return await self.inner.read_file(b"moved", offset, size or 1)


@faults.add("knows-no-output", breaks="WF-52", caught_by="store.compact.budget")
class _KnowsNoBuildOutput(Wrapper):
    async def collect(self, retention: Any) -> Any:
        return await self.inner.collect(replace(retention, is_output=lambda root, path: False))


@faults.add("pads-archives", breaks="WF-53", caught_by="store.compact.export")
class _RepeatsContent(Wrapper):
    async def export(self, archive: Path, on_progress: Any) -> None:
        await self.inner.export(archive, on_progress)
        archive.write_bytes(archive.read_bytes() * 2)


@faults.add("applies-what-it-can", breaks="WF-43", caught_by="store.atomic.whole")
class _AppliesWhatItCan(Wrapper):
    async def apply(self, commit: Commit, since: Moment | None) -> Any:
        return await self.inner.commit(commit)


@faults.add("fast-clock", breaks="WF-44", caught_by="store.atomic.moment")
class _FastClock(Wrapper):
    async def now(self) -> Any:
        now = await self.inner.now()
        return replace(now, times_ns={root: ns + 10**9 for root, ns in now.times_ns.items()})


@faults.add("takes-open-files", breaks="WF-45", caught_by="store.atomic.in-use")
@faults.add("copies-to-rename", breaks="WF-46", caught_by="store.atomic.identity")
class _WorksOnCopies(Wrapper):
    async def apply(self, commit: Commit, since: Moment | None) -> Any:
        for path in filter(Path.is_file, list(Path(self.inner.roots[0].path).iterdir())):
            Path(shutil.copy2(path, f"{path}.copy")).replace(path)
        return await self.inner.apply(commit, since)


@faults.add("store-drops-times", breaks="WF-47", caught_by="store.atomic.times")
class _DropsTimes(Wrapper):
    async def apply(self, commit: Commit, since: Moment | None) -> Any:
        files = commit.files and replace(commit.files, times=())
        return await self.inner.apply(replace(commit, files=files), since)
