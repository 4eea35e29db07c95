"""What "always allow" has allowed in one workspace of a cluster."""

from collections.abc import Sequence

from moorage.core.cabinet import Cabinet
from moorage.core.settings import Rule
from moorage.runtime.notes import Notes


class SavedRules:
    def __init__(self, cabinet: Cabinet) -> None:
        self._notes = Notes(cabinet, "rules", Rule)

    def all(self) -> list[Rule]:
        return list(self._notes.read().values())

    def add(self, rules: Sequence[Rule]) -> None:
        with self._notes.changing() as saved:
            saved |= {repr(rule): rule for rule in rules}

    def clear(self) -> None:
        with self._notes.changing() as saved:
            saved.clear()
