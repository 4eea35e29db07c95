"""The view of all the roots, whether its program is running or its owner has died."""

import asyncio
import os
import select
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from moorage.core.blobs import BlobWriter
from moorage.core.effects import FOLDER, Root
from moorage.core.errors import SandboxError
from moorage.core.file_clock import dividing_time, file_time
from moorage.core.sandbox import SandboxSpec
from moorage.core.scope import Scope
from moorage.core.wrapping import LiveView, Snapshot
from moorage.sandbox.busy_views import BusySign
from moorage.sandbox.cooperative import readable, run_paced
from moorage.sandbox.layered import cursor_in
from moorage.sandbox.native.overlay_supervisor import wire
from moorage.sandbox.overlay.live.finder import Finder, joined, open_unlocking
from moorage.sandbox.overlay.live.incoming import Incoming
from moorage.sandbox.overlay.live.ledger import Ledger
from moorage.sandbox.overlay.live.outgoing import Outgoing, Since
from moorage.sandbox.overlay.live.watches import Watches
from moorage.sandbox.scratch import UNSAVED, Claim
from moorage.sandbox.tree import Cursor, Opener

_SECONDS_BETWEEN_SCANS = 0.5


class _Header(Struct, frozen=True):
    """What recovery needs, in the file `UNSAVED`. `settled_ns` is by each root's clock.

    `layers` are relative to the scratch directory, which moves when a folder is reattached.
    """

    roots: tuple[Root, ...]
    layers: dict[str, str]
    scope: Scope
    slot: int
    boot: str
    label: bytes = b""
    settled_ns: dict[str, int] = {}


class _Side:
    """One root, its upper layer, and the paths that were heard of in each."""

    def __init__(self, root: Root, upper: str, ledger: Ledger, outgoing: Outgoing) -> None:
        self.root = root
        self.upper = upper
        self.ledger = ledger
        self.outgoing = outgoing
        self.written: set[bytes] = {b""}
        self.stale: set[bytes] = {b""}


class OverlayView:
    """`directory` is the supervisor's. `attach` gives it the overlays of a running program."""

    def __init__(self, directory: str, header: _Header, opener: Opener) -> None:
        self.changed_at: tuple[float, float] | None = None
        self._directory = directory
        self._header = header
        self._sign = BusySign(directory)
        self._opener = opener
        scratch = os.path.dirname(directory)
        layers = {name: os.path.join(scratch, path) for name, path in header.layers.items()}
        self._spec = SandboxSpec(header.roots, scratch, layers=layers)
        self._watches = Watches[tuple[int, bool, bytes]]()
        self._sides = [self._side(index, root) for index, root in enumerate(header.roots)]
        self._mounts: Sequence[int] = ()
        self._refresh_mounts: Callable[[], Awaitable[None]] | None = None
        self._quiet_until = self._refreshed_at = self._next_scan = time.monotonic()
        self._follows_everywhere = False

    @classmethod
    def new(cls, directory: str, spec: SandboxSpec, slot: int, opener: Opener) -> "OverlayView":
        scratch = os.path.dirname(directory)
        layers = {name: os.path.relpath(path, scratch) for name, path in spec.layers.items()}
        header = _Header(spec.roots, layers, spec.scope, slot, _boot())
        return cls(directory, header, opener)

    @property
    def label(self) -> bytes:
        return self._header.label

    @property
    def is_intact(self) -> bool:
        return self._header.boot == _boot()

    @property
    def is_wanted(self) -> bool:
        return self._sign.is_wanted

    @property
    def is_behind(self) -> bool:
        return self._follows_everywhere or any(side.stale for side in self._sides)

    @property
    def is_deaf(self) -> bool:
        return self._watches.is_deaf

    def attach(self, mounts: Sequence[int], refresh: Callable[[], Awaitable[None]]) -> None:
        self._mounts, self._refresh_mounts = mounts, refresh

    def detach(self, *, has_supervisor: bool) -> None:
        """The program has ended. This can happen in the middle of any other call."""
        self._refresh_mounts = None
        self._opener = self._opener if has_supervisor else open_unlocking

    def set_label(self, label: bytes) -> None:
        self._save(replace(self._header, label=label))

    async def wait(self, seconds: float) -> None:
        if (fd := self._watches.fd) is None:
            return await asyncio.sleep(seconds)
        (poller := select.poll()).register(fd, select.POLLIN)
        if not poller.poll(0):
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await readable(fd)
            if not self.is_deaf:
                self._quiet_until = time.monotonic()
        return None

    async def look(self, *, everywhere: bool = False) -> None:
        began = time.monotonic()
        for (index, is_upper, directory), name in self._watches.read():
            side, path = self._sides[index], joined(directory, name)
            if is_upper:
                side.written.add(path)
            elif path in side.ledger.records or side.ledger.is_hidden(path):
                side.stale.add(path)
        if self._watches.has_overflowed or (self._watches.is_deaf and began >= self._next_scan):
            everywhere = self._follows_everywhere = True
        if everywhere or any(side.written for side in self._sides):
            self._watches.has_overflowed = False
            was_busy = self.changed_at is not None
            await self._run(self._noticing(everywhere))
            if self.changed_at and not was_busy:
                self._sign.put_up(self.label)
        if everywhere:
            ended = time.monotonic()
            self._next_scan = ended + max(_SECONDS_BETWEEN_SCANS, 20 * (ended - began))
        await self._refresh()
        if everywhere or not self._watches.is_deaf:
            self._quiet_until = self._refreshed_at = began

    async def collect(self, blobs: BlobWriter) -> Snapshot:
        await self._run(self._collecting(blobs))
        is_unfinished = any(side.outgoing.changed for side in self._sides)
        self.changed_at = (time.monotonic(), time.monotonic()) if is_unfinished else None
        self._sign.take_down()
        if is_unfinished:
            self._sign.put_up(self.label)
        steps = [step for side in self._sides for step in side.outgoing.steps]
        return Snapshot(
            [step for step in steps if self._header.scope.can_write(step.root, step.path)],
            tuple(path for side in self._sides for path in side.outgoing.raced),
        )

    def settle(self) -> None:
        for side in self._sides:
            side.stale.update(side.outgoing.settle())
        times = {root.name: file_time(root.path, self._spec.scratch) for root in self._spec.roots}
        self._save(replace(self._header, settled_ns=times))

    async def follow(self, *, everywhere: bool = False) -> None:
        if self._refresh_mounts:
            everywhere, self._follows_everywhere = everywhere or self._follows_everywhere, False
            await self._refresh()
            await self._run(self._following(everywhere))
            await self._refresh()

    def close(self, *, is_saved: bool) -> None:
        self._watches.close()
        self._sign.take_down()
        for mount in self._mounts:
            os.close(mount)
        self._mounts = ()
        if is_saved:
            Path(self._directory, UNSAVED).unlink(missing_ok=True)

    async def _refresh(self) -> None:
        if self._refresh_mounts:
            await self._refresh_mounts()

    def _save(self, header: _Header) -> None:
        self._header, new = header, Path(self._directory, f"{UNSAVED}.new")
        new.write_bytes(msgspec.json.encode(header))
        new.replace(Path(self._directory, UNSAVED))

    def _side(self, index: int, root: Root) -> _Side:
        upper = f"{self._directory}/{wire.SLOTS}/{wire.upper_path(self._header.slot, index)}"
        ledger = Ledger(f"{self._directory}/ledger{index}")
        outgoing = Outgoing(root.name, ledger, partial(self._watch, index, True))
        return _Side(root, upper, ledger, outgoing)

    def _watch(self, index: int, is_upper: bool, directory: int, path: bytes) -> bool:
        return self._watches.add(directory, (index, is_upper, path))

    def _finders(self, side: _Side) -> tuple[Finder, Finder]:
        root = Finder(partial(cursor_in, side.root, self._spec, self._opener))
        return Finder(partial(Cursor, side.upper, self._opener)), root

    def _since(self, side: _Side) -> Since:
        now, now_ns = time.monotonic(), file_time(side.root.path, self._spec.scratch)
        return Since(
            *(now_ns - int((now - t) * 1e9) for t in (self._quiet_until, self._refreshed_at))
        )

    def _noticing(self, everywhere: bool) -> Iterator[int]:
        for side in (each for each in self._sides if everywhere or each.written):
            paths, (upper, root) = {b""} if everywhere else side.written, self._finders(side)
            with upper, root:
                for has_changed in side.outgoing.noticing(
                    paths, upper, root, self._since(side), everywhere
                ):
                    if has_changed:
                        now = time.monotonic()
                        self.changed_at = (self.changed_at[0] if self.changed_at else now), now
                    yield 0
            side.written = set()

    def _collecting(self, blobs: BlobWriter) -> Iterator[int]:
        for side in self._sides:
            now_ns, (upper, root) = (
                dividing_time(side.upper, self._spec.scratch),
                self._finders(side),
            )
            with upper, root:
                yield from side.outgoing.collecting(upper, root, blobs, self._since(side), now_ns)

    def _following(self, everywhere: bool) -> Iterator[int]:
        for index, (side, mount) in enumerate(zip(self._sides, self._mounts, strict=True)):
            paths, side.stale = {b""} if everywhere else side.stale, set()
            if not paths:
                continue
            upper, root = self._finders(side)
            open_view = partial(Cursor, f"/proc/self/fd/{mount}", self._opener)
            with upper, root, Finder(open_view) as view:
                yield from Incoming(
                    side.root.name,
                    side.ledger,
                    upper,
                    root,
                    view,
                    watch=partial(self._watch, index, False),
                    may_follow=partial(self._may_follow, side),
                    on_changed=side.written.add,
                ).following(paths, everywhere)

    def _may_follow(self, side: _Side, path: bytes) -> bool:
        is_shown = side.root.name != FOLDER or self._header.scope.can_read(os.fsdecode(path))
        return is_shown and not side.outgoing.is_unsettled(path)

    async def _run(self, work: Iterator[int]) -> None:
        try:
            await run_paced(work)
        except OSError as error:
            self._watches.has_overflowed = True
            raise SandboxError(
                f"The program's changes could not be read: {error}.",
                f"They are kept in {self._directory}.",
            ) from error


class _Recovered(OverlayView):
    """Whatever the user has changed since the last checkpoint counts as changed meanwhile."""

    def __init__(self, claim: Claim, header: _Header) -> None:
        super().__init__(claim.path, header, open_unlocking)
        self._claim = claim
        self._watches.close()
        for side in self._sides:
            side.ledger.load()

    def close(self, *, is_saved: bool) -> None:
        super().close(is_saved=is_saved)
        self._claim.remove()

    def _since(self, side: _Side) -> Since:
        settled_ns = self._header.settled_ns.get(side.root.name, 0)
        return Since(settled_ns, settled_ns)


def recovered(claim: Claim, roots: Sequence[Root]) -> LiveView | None:
    """`roots` are where the workspace's are now, since its folder may have been moved."""
    try:
        header = msgspec.json.decode(Path(claim.path, UNSAVED).read_bytes(), type=_Header)
    except (OSError, msgspec.DecodeError):  # Its files are left for the user to look through.
        os.close(claim.lock)
        return None
    now = {root.name: root for root in roots}
    moved = tuple(now.get(root.name, root) for root in header.roots)
    return _Recovered(claim, replace(header, roots=moved))


def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()
