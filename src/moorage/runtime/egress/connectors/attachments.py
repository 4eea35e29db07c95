"""Which connectors a workspace and its sessions may use.

Grants are notes, never events or files in the folder, so nothing can bring one in. Changing them
does not need the lease: detaching must take hold at once, even while a turn runs elsewhere.
"""

from msgspec import Struct

from moorage.core.connector import Listing
from moorage.core.documents import DocumentStore
from moorage.core.records import new_id
from moorage.runtime.private_state import PrivateState


class Attachment(Struct, frozen=True):
    """With no `session` it holds for them all, and with no `tools` for every tool."""

    id: str
    connector: str
    listing: str
    session: str | None = None
    tools: tuple[str, ...] | None = None

    def allows(self, tool: str) -> bool:
        return self.tools is None or tool in self.tools


class Attachments:
    def __init__(self, documents: DocumentStore) -> None:
        self._notes = PrivateState(documents, "attachments", Attachment)

    def all(self) -> list[Attachment]:
        return list(self._notes.read().values())

    def of(self, session: str) -> dict[str, Attachment]:
        """By connector. A session's own attachment takes the place of the workspace's."""
        attachments = self.all()
        return {a.connector: a for s in (None, session) for a in attachments if a.session == s}

    def add(
        self, listing: Listing, session: str | None, tools: tuple[str, ...] | None
    ) -> Attachment:
        key = f"{listing.name} {session or ''}"
        with self._notes.changing() as attachments:
            earlier = attachments.get(key)
            name = earlier.id if earlier and earlier.listing == listing.id else new_id("g")
            attachments[key] = Attachment(name, listing.name, listing.id, session, tools)
            return attachments[key]

    def remove(self, connector: str, session: str | None) -> bool:
        """With no session, from the workspace and from every session. True if there was any."""
        with self._notes.changing() as attachments:
            found = [
                key
                for key, each in attachments.items()
                if each.connector == connector and session in (None, each.session)
            ]
            for key in found:
                del attachments[key]
            return bool(found)
