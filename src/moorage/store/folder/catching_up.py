"""Choosing the steps that bring a folder level with a journal entry that was committed first.

`WorkspaceStore.commit` promises that order, and a workspace of format 1.0 may have crashed in it.
The commit stands whatever has happened since, so what cannot be applied is reported.
"""

from collections.abc import Iterable, Sequence

from moorage.core.effects import Step
from moorage.core.entries import is_directory
from moorage.core.store import Obstacle
from moorage.store.folder.places import label_of

_TROUBLES = {
    "changed": "was edited meanwhile",
    "in_use": "is open for writing in another program",
    "occupied": "holds other files",
    "expired": "is no longer in the history",
}


class CatchUp:
    def __init__(self, steps: Iterable[Step], entry_number: int) -> None:
        self.steps = {(step.root, step.path): step for step in steps}
        self._troubles: dict[tuple[str, bytes], str] = {}
        self._copies: dict[tuple[str, bytes], tuple[str, bytes]] = {}
        self._suffix = b".moorage-%d" % entry_number

    @property
    def notes(self) -> list[str]:
        kept = {place: copy for copy, place in self._copies.items()}
        return [
            f"{label_of(place)} {trouble}, so "
            + (
                f"the command's version is in {label_of(kept[place])}."
                if place in kept
                else "it was left."
            )
            for place, trouble in self._troubles.items()
        ]

    def avoid(self, obstacles: Sequence[Obstacle]) -> None:
        """Drop each obstructed step. New content goes beside the path instead."""
        for obstacle in obstacles:
            step = obstacle.step
            if self.steps.pop(place := (step.root, step.path), None) is None:
                self._drop_below(place)
            elif obstacle.kind == "done":
                continue
            elif self._copies.pop(place, None) is None:
                self._troubles[place] = _TROUBLES.get(obstacle.kind, "could not be changed")
                if step.after and not is_directory(step.after) and obstacle.kind != "expired":
                    self._copies[copy := (step.root, step.path + self._suffix)] = place
                    self.steps[copy] = Step(*copy, None, step.after)

    def _drop_below(self, directory: tuple[str, bytes]) -> None:
        root, path = directory
        self._troubles[directory] = "could not be changed"
        below = [p for p in self.steps if p[0] == root and p[1].startswith(path + b"/")]
        for place in below or [*self.steps]:
            del self.steps[place]
