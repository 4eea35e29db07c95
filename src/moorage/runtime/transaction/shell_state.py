"""What a session's next command inherits: its directory, its variables and its scope."""

import re
from dataclasses import dataclass, field

from moorage.core import events
from moorage.core.documents import DocumentStore
from moorage.core.sandbox import ShellState
from moorage.core.scope import WHOLE, Scope
from moorage.core.store import WorkspaceStore
from moorage.core.text import listed, valid_text
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.private_state import PrivateState

_TYPES = (events.ShellChanged.type, events.ScopeSet.type)
_REMEMBERED_SESSIONS = 256
_SECRET_NAME = r"(?i)key|token|secret|passw|pass(_|$)|pwd|cred|auth|cookie|dsn|private|salt"
# A password in an address, a PEM block, or a long run of letters and digits together.
_SECRET_VALUE = r"://[^/\s]*@|-----BEGIN|\b(?=\w{0,40}\d)(?=\w{0,40}[A-Za-z])\w{20}"


@dataclass
class Inheritance:
    shell: ShellState = field(default_factory=ShellState)
    scope: Scope = WHOLE
    notes: tuple[str, ...] = ()
    seen: int = 0


class ShellStateStore:
    """`source .env` exports values that no event has shown. Those that look secret are kept out
    of the log, in a note that lasts across restarts but is not exported."""

    def __init__(self, store: WorkspaceStore, documents: DocumentStore) -> None:
        self._store = store
        self._documents = documents
        self._known: dict[str, Inheritance] = {}

    async def inherited(self, recorder: Recorder) -> Inheritance:
        session = recorder.session
        self._known[session] = known = self._known.pop(session, None) or Inheritance()
        if len(self._known) > _REMEMBERED_SESSIONS:
            del self._known[next(iter(self._known))]
        seen, newest = max(known.seen, recorder.last_seq), None
        for event in await self._store.read_events(session, known.seen, types=_TYPES):
            if isinstance(event.data, events.ScopeSet):
                known.scope = event.data.scope
            elif isinstance(event.data, events.ShellChanged):
                newest = event.data
        known.seen = seen
        if newest:
            self._restore(session, newest, known)
        return known

    def changes(
        self, session: str, before: Inheritance, after: ShellState | None
    ) -> list[events.ShellChanged]:
        """The event, if one is needed, that makes `after` what the next command inherits."""
        if after is None or (after == before.shell and not before.notes):
            return []
        plain, secret = {}, {}
        for name, value in after.variables.items():
            if value and _looks_secret(name, value):
                secret[name] = valid_text(value)
            else:
                plain[name] = value and valid_text(value)
        if secret != (notes := self._secrets(session)).read():
            notes.write(secret)
        return [events.ShellChanged(valid_text(after.directory), plain, tuple(secret))]

    def _restore(self, session: str, event: events.ShellChanged, known: Inheritance) -> None:
        kept = self._secrets(session).read() if event.withheld else {}
        secret = {name: kept[name] for name in event.withheld if name in kept}
        known.shell = ShellState(event.directory, {**event.variables, **secret})
        lost = [name for name in event.withheld if name not in kept]
        note = (
            f"These variables looked secret, so they did not move with the session: {listed(lost)}."
        )
        known.notes = (note,) if lost else ()

    def _secrets(self, session: str) -> PrivateState[str]:
        # An imported session may have any name.
        return PrivateState(
            self._documents, f"variables-{session.encode().hex()[:128]}", str, secret=True
        )


def _looks_secret(name: str, value: str) -> bool:
    return bool(re.search(_SECRET_NAME, name) or re.search(_SECRET_VALUE, value))
