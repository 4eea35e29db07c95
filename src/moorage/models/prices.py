"""Prices and context windows, from the table that comes with genai-prices. Nothing is fetched."""

import re
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from moorage.core.model import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# At an address that the table lacks, a model with one of these names is taken to be the maker's
# own, behind a gateway. Open models cost whatever their host asks, so they have no list price.
_MAKERS = {"openai": r"gpt-(?!oss)|o\d|chatgpt-|codex-", "anthropic": r"claude-"}


class PriceEntry:
    """What the table says about one model. The table loads slowly, so that waits until needed."""

    def __init__(self, model: str, url: str, provider: str | None = None) -> None:
        self._model = model
        self._url = url
        self._provider = provider

    @property
    def context_window(self) -> int | None:
        return self._found[1].context_window if self._found else None

    def priced(self, usage: Usage, cache_writes: int = 0) -> Usage:
        """`cache_writes` are the input tokens that were put in a cache, which can cost extra."""
        if usage.cost is not None or usage == Usage() or self._found is None:
            return usage
        import genai_prices

        provider, model = self._found
        try:
            tokens = genai_prices.Usage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=usage.cached_tokens,
                cache_write_tokens=cache_writes,
            )
            cost = float(model.calc_price(tokens, provider).total_price)
        except ValueError:  # The server's counts contradict each other.
            return usage
        return Usage(usage.input_tokens, usage.output_tokens, usage.cached_tokens, cost)

    @cached_property
    def _found(self) -> "tuple[Provider, ModelInfo] | None":
        places: list[tuple[str | None, str | None]] = []
        if self._url.startswith("https:"):
            places.append((None, self._url))
        if self._provider:
            places.append((self._provider, None))
        places += [(name, None) for name, form in _MAKERS.items() if re.match(form, self._model)]
        for provider, url in places:
            from genai_prices.data_snapshot import get_snapshot

            with suppress(LookupError):
                return get_snapshot().find_provider_model(self._model, None, provider, url)
        return None
