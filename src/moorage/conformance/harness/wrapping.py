"""Putting something around an adapter: a fault, or the blame for its exceptions."""

import inspect
from typing import Any

from moorage.conformance import Failure
from moorage.core.errors import MoorageError


class Wrapper:
    """Behaves as `inner` in everything that a subclass does not override."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)


class Blamed(Wrapper):
    """An adapter in the kit's own process, whose stray exceptions are its crash, not the kit's."""

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.inner, name)
        if not inspect.iscoroutinefunction(member):
            return member

        async def call(*arguments: Any, **options: Any) -> Any:
            try:
                result = await member(*arguments, **options)
            except MoorageError:
                raise
            except Exception as error:
                expected = f"{name} to return, or to raise a MoorageError"
                raise Failure(expected, repr(error), "crash") from error
            return Blamed(result) if name in ("attach", "acquire") else result

        return call
