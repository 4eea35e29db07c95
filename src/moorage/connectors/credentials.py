"""One connector's way to its secrets. Whatever passes through here is scrubbed from then on."""

import asyncio
from collections.abc import Mapping

from moorage.connectors.declaration import Declaration, audience_of, secrets_of
from moorage.connectors.registry import Registry
from moorage.connectors.scrubbing import Scrubber
from moorage.core.connector import RefusedError
from moorage.core.errors import StoreError
from moorage.core.text import inert_line
from moorage.core.threads import run_to_end


class Credentials:
    def __init__(
        self,
        declaration: Declaration,
        registry: Registry,
        environ: Mapping[str, str],
        scrubber: Scrubber,
    ) -> None:
        self._connector = declaration.name
        self._names = secrets_of(declaration)
        self._audience = audience_of(declaration)
        self._registry = registry
        self._environ = environ
        self._scrubber = scrubber
        self._known: dict[str, str] = {}

    async def get(self, name: str, *, fresh: bool = False) -> str:
        if name not in self._names:
            raise RefusedError(f"{self._connector} does not declare the secret {inert_line(name)}.")
        if fresh or name not in self._known:
            self._known[name] = self.derived(await self._look_up(name))
        return self._known[name]

    async def replace(self, name: str, value: str) -> None:
        self._known[name] = self.derived(value)
        await run_to_end(lambda: self._registry.replace_token(name, self._audience, value))

    def derived(self, value: str) -> str:
        """Have something that was made from a secret, such as an access token, scrubbed too."""
        self._scrubber.add(value)
        return value

    async def _look_up(self, name: str) -> str:
        try:
            find = self._registry.secret
            value = await asyncio.to_thread(find, name, self._audience, self._environ)
        except StoreError as error:
            raise RefusedError(error.cause, error.remedy) from None
        if value is None:
            raise RefusedError(
                f"The secret {name} is not set for {inert_line(self._audience)}.",
                f"The user can set it: moorage secret set {name} --connector {self._connector}",
            )
        return value
