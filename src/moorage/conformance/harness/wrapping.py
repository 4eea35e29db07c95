"""The base of the faults that are put around an adapter."""

from typing import Any


class Wrapper:
    """Behaves as `inner` in everything that a subclass does not override."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)
