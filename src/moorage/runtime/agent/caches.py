"""What outlasts one agent turn: open models, and conversations that have been read already."""

from collections.abc import Callable

from moorage.core.model import ModelAdapter
from moorage.core.store import WorkspaceStore
from moorage.runtime.log.conversation import Conversation

_REMEMBERED_CONVERSATIONS = 256


class Models:
    def __init__(self, open_model: Callable[[str | None], ModelAdapter]) -> None:
        self._open_model = open_model
        self._models: dict[str | None, ModelAdapter] = {}

    def get(self, name: str | None) -> ModelAdapter:
        if name not in self._models:
            model = self._open_model(name)
            self._models[name] = self._models.setdefault(model.name, model)
        return self._models[name]

    async def aclose(self) -> None:
        for model in {id(model): model for model in self._models.values()}.values():
            await model.aclose()


class Conversations:
    def __init__(self, store: WorkspaceStore) -> None:
        self._store = store
        self._known: dict[str, Conversation] = {}

    async def get(self, session: str) -> Conversation:
        conversation = self._known.pop(session, None)
        if conversation is None:
            info = await self._store.session(session)
            conversation = Conversation(session, info.context_from if info else 1)
        self._known[session] = conversation
        if len(self._known) > _REMEMBERED_CONVERSATIONS:
            del self._known[next(iter(self._known))]
        return conversation
