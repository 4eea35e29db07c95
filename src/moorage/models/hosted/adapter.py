"""A hosted model, whose HTTP client is made at its first request."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from moorage.core.model import ModelEvent, ModelRequest
from moorage.models.hosted.dialect import Dialect
from moorage.models.hosted.endpoint import Endpoint

if TYPE_CHECKING:
    from moorage.models.hosted.client import Client


class HostedModel:
    def __init__(
        self, name: str, endpoint: Endpoint, dialect: Dialect, context_window: int | None = None
    ) -> None:
        self.name = name
        self.context_window = context_window
        self._endpoint = endpoint
        self._dialect = dialect
        self._client: Client | None = None

    def decide(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        if self._client is None:
            from moorage.models.hosted.client import Client  # httpx2 is slow to import.

            self._client = Client(self.name, self._endpoint, self._dialect)
        return self._client.decide(request)

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await client.aclose()
