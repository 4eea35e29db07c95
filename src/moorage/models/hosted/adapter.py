"""A hosted model, whose HTTP client is made at its first request."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, NamedTuple

from moorage.core.model import ModelEvent, ModelRequest
from moorage.models.hosted.dialect import Dialect
from moorage.models.hosted.endpoint import Endpoint
from moorage.models.prices import PriceEntry

if TYPE_CHECKING:
    from moorage.models.hosted.client import Client


class Route(NamedTuple):
    endpoint: Endpoint
    dialect: Dialect


class HostedModel:
    """`alternative` is the Responses API, which is used once the server asks for it.

    `assumed_window` is for a model that is newer than the price table.
    """

    takes_images = True

    def __init__(
        self,
        name: str,
        route: Route,
        context_window: int | None = None,
        alternative: Route | None = None,
        assumed_window: int | None = None,
    ) -> None:
        self.name = name
        self._route = route
        self._window = context_window
        self._assumed_window = assumed_window
        self._alternative = alternative
        self._prices = PriceEntry(name.partition(":")[2], route.endpoint.url)
        self._client: Client | None = None

    @property
    def context_window(self) -> int | None:
        stated = self._client.stated_window if self._client else None
        return stated or self._window or self._prices.context_window or self._assumed_window

    def decide(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        if self._client is None:
            from moorage.models.hosted.client import Client  # httpx2 is slow to import.

            self._client = Client(self.name, self._route, self._prices, self._alternative)
        return self._client.decide(request)

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await client.aclose()
