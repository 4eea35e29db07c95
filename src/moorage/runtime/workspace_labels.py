"""The names that a user has given to workspaces, and which ones they no longer want listed."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from moorage.core.catalog import WorkspaceInfo
from moorage.core.documents import DocumentStore
from moorage.runtime.private_state import PrivateState


class _Label(Struct, frozen=True):
    name: str = ""
    forgotten: bool = False


class WorkspaceLabels:
    """Forgetting a workspace deletes nothing. Every call blocks briefly."""

    def __init__(self, documents: DocumentStore) -> None:
        self._labels = PrivateState(documents, "workspace-labels", _Label)

    def named(
        self, infos: Iterable[WorkspaceInfo], *, forgotten: bool = True
    ) -> list[WorkspaceInfo]:
        labels = self._labels.read()
        pairs = ((info, labels.get(info.id, _Label())) for info in infos)
        return [
            replace(info, name=label.name or info.name)
            for info, label in pairs
            if forgotten or not label.forgotten
        ]

    def change(self, id: str, name: str | None = None, forgotten: bool | None = None) -> None:
        """An empty `name` brings back the workspace's own."""

        def changed(old: _Label) -> _Label:
            return _Label(
                old.name if name is None else name,
                old.forgotten if forgotten is None else forgotten,
            )

        if changed(old := self._labels.read().get(id, _Label())) != old:
            with self._labels.changing() as labels:
                labels[id] = changed(labels.get(id, _Label()))
