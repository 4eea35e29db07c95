"""The limits on a document. They hold for what it expands to, since YAML can repeat its parts."""

LARGEST = 64_000_000
_DEEPEST = 100
_MOST_VALUES = 2_000_000


class Budget:
    def __init__(self) -> None:
        self._values = self._characters = 0

    def spend(self, depth: int, characters: int = 0) -> None:
        """Count one value."""
        self._values += 1
        self._characters += characters
        if depth > _DEEPEST:
            raise RecursionError
        if self._values > _MOST_VALUES:
            raise ValueError(f"it has over {_MOST_VALUES:,} values")
        if self._characters > LARGEST:
            raise ValueError("it expands to over 64 MB")
