"""Keeping up to date the directories that a branch's sandboxes lay over the roots."""

import hashlib
import os
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import cast

from moorage.core.branching import BranchingStore, LayerUpdate
from moorage.core.effects import Step
from moorage.core.store import WorkspaceStore
from moorage.core.turn_locks import open_lock_file
from moorage.runtime.branches.log import BranchLog
from moorage.runtime.branches.state import BranchFiles

_STAMP_SIZE = 128


class Layers:
    """They are a cache of the log. The file `stamp` says which entry they show, and since they are
    never flushed, it also names the boot in which they were written."""

    def __init__(self, store: WorkspaceStore, log: BranchLog) -> None:
        self.paths = {root.name: f"{log.directory}/{root.name}" for root in store.roots}
        self._store = cast(BranchingStore, store)
        self._log = log

    async def update(self) -> None:
        """Needs the commit lock."""
        state = await self._log.state()
        files = state.files or BranchFiles("")
        basis = f"{_boot()} {state.rewritten_at} {self._log.merge_states} ".encode()
        basis = hashlib.sha256(basis).hexdigest().encode()
        stamp = open_lock_file(f"{self._log.directory}/stamp")
        try:
            was, _, number = os.pread(stamp, _STAMP_SIZE, 0).partition(b" ")
            is_fresh = was != basis
            shown = 0 if is_fresh else int(number)
            if not (is_fresh or shown < state.number or files.retimed):
                return
            since = (state.changed[each] for each in range(shown + 1, state.number + 1))
            places = set(files.steps) if is_fresh else set().union(*since)
            os.pwrite(stamp, b"?", 0)
            for root, path in self.paths.items():
                changed = {each for name, each in places if name == root}
                retimed = [each for name, each in files.retimed if name == root]
                step_at = partial(_step_at, files, root)
                update = LayerUpdate(path, root, step_at, changed, retimed, is_fresh)
                await self._store.write_layer(update)
            os.pwrite(stamp, b"%s %020d" % (basis, state.number), 0)
        finally:
            os.close(stamp)


def _step_at(files: BranchFiles, root: str, path: bytes) -> Step | None:
    return files.steps.get((root, path))


@cache
def _boot() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return os.urandom(8).hex()
