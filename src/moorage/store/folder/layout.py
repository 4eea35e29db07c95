"""Deciding, from the steps alone, which paths keep their identity and which are replaced."""

from collections.abc import Callable, Sequence

from moorage.core.effects import Step, same_entry
from moorage.core.entries import is_directory
from moorage.core.renames import move_sources
from moorage.store.check import is_file
from moorage.store.tree import parent_of


class Layout:
    """The steps of one root, in path order. `can_move` is asked about a source and a target.

    `sources` has, for each path that something moves to, the path that it comes from, and `targets`
    has the reverse. What is `carried` needs no rename of its own, since its directory moves.
    """

    def __init__(self, steps: Sequence[Step], can_move: Callable[[bytes, bytes], bool]) -> None:
        self.steps = {step.path: step for step in steps}
        self.sources: dict[bytes, bytes] = {}
        self.targets: dict[bytes, bytes] = {}
        self.carried: set[bytes] = set()
        for (_, target), source in move_sources(steps).items():
            if can_move(source.path, target):
                self._pair(source.path, target)
        if self.sources:
            self._pair_directories(can_move)
            self._find_carried()

    def stays(self, step: Step) -> bool:
        """Whether the path holds the same file or directory afterwards, with at most a new mode."""
        before, after = step.before, step.after
        return bool(before and after and (before.type, before.digest) == (after.type, after.digest))

    def discards(self, step: Step) -> bool:
        """Whether what is at the path now is nowhere afterwards."""
        return step.before is not None and not self.stays(step) and step.path not in self.targets

    def makes(self, step: Step) -> bool:
        """Whether the path gets something that is nowhere now."""
        return step.after is not None and not self.stays(step) and step.path not in self.sources

    def keeps_bytes(self, step: Step) -> bool:
        """Whether this is a file that is moved or given a new mode, and not rewritten."""
        return is_file(step.before) and not self.discards(step)

    def final_path(self, path: bytes) -> bytes | None:
        """Where the directory at `path` will be, if it is still anywhere."""
        step = self.steps.get(path)
        return path if step is None or self.stays(step) else self.targets.get(path)

    def _pair(self, source: bytes, target: bytes) -> None:
        self.sources[target], self.targets[source] = source, target

    def _pair_directories(self, can_move: Callable[[bytes, bytes], bool]) -> None:
        """A directory has moved if it is gone, and something of it is in one that is new."""
        for target, source in list(self.sources.items()):
            while _name(source) == _name(target):
                source, target = parent_of(source), parent_of(target)
                old, new = self.steps.get(source), self.steps.get(target)
                if not (old and new and self._are_unpaired(old, new) and can_move(source, target)):
                    break
                self._pair(source, target)

    def _find_carried(self) -> None:
        for path, new in self.steps.items():
            if (directory := self.sources.get(parent_of(path))) is None:
                continue
            old = self.steps.get(source := directory + b"/" + _name(path))
            if old and self._are_unpaired(old, new):
                self._pair(source, path)
            if self.sources.get(path) == source:
                self.carried.add(path)

    def _are_unpaired(self, old: Step, new: Step) -> bool:
        """Whether one deletes what the other creates, and neither is part of a move yet."""
        if old.after or new.before or old.path in self.targets or new.path in self.sources:
            return False
        if is_directory(old.before):
            return is_directory(new.after)
        return not is_file(old.before) and same_entry(old.before, new.after)


def _name(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]
