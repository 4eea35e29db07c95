"""Telling what a session wrote itself from what was the user's, by the session's journal."""

from collections.abc import Iterable

from moorage.core.effects import Entry, steps_of
from moorage.core.store import JournalEntry

Place = tuple[str, bytes]


class SessionWork:
    def __init__(self, journal: Iterable[JournalEntry]) -> None:
        self._written: dict[Place, tuple[str | None, Entry | None]] = {}
        """For each path, the content that the session left there, and the user's behind that."""
        self._users: dict[str | None, Entry] = {}
        """The user's files that the session has moved, replaced or deleted, by their content."""
        for entry in journal:
            self._add(entry)

    def users_version(self, place: Place, current: Entry) -> Entry | None:
        """What the user had at this path before the session's edits. `None` if they had nothing.

        If they have changed it since those edits, that is all of `current`.
        """
        digest, origin = self._written.get(place, ("", None))
        return origin if digest == current.digest else current

    def made(self, place: Place) -> bool:
        """Whether the session created what is at this path, whatever has become of it since."""
        return place in self._written and self._written[place][1] is None

    def _add(self, entry: JournalEntry) -> None:
        steps, origins = [*steps_of(entry.changes)], dict[Place, Entry | None]()
        for step in steps:
            if step.before:
                place = step.root, step.path
                origins[place] = origin = self.users_version(place, step.before)
                self._written.pop(place, None)
                if origin and step.before.size:
                    self._users[step.before.digest] = origin
        for change in entry.changes:
            if change.after:
                origin = origins.get((change.root, change.exact_old_path or change.exact_path))
                if change.kind == "created" and entry.kind in ("undo", "restore"):
                    origin = change.after
                origin = origin or self._users.get(change.after.digest)
                self._written[change.root, change.exact_path] = change.after.digest, origin
