"""The interface of a writing engine. It sees prose only: no markup, and no line ending."""

from collections.abc import AsyncIterator, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from moorage.writing.blocks import Block

# What may be done with a correction unasked: nothing, `--fix`, or `--fix --safe` too.
Confidence = Literal["guess", "clear", "safe"]


class Replacement(Struct, frozen=True):
    """Of the code points from `start` to `end`."""

    start: int
    end: int
    text: str


class Doubt(Struct, frozen=True):
    """A word that looks misspelled, but is taken for a term if a document uses it this often."""

    word: str
    uses: int


class Correction(Struct, frozen=True):
    """One suggestion, in the prose's coordinates. It may be wider than what it changes."""

    replacement: Replacement
    message: str
    language: str  # As it is shown, such as "English (American)".
    kind: Literal["grammar", "fluency", "mixed"] = "grammar"
    rule: str = "Other"
    confidence: Confidence = "clear"
    alternatives: tuple[str, ...] = ()  # Other texts for the same replacement, likeliest first.
    doubt: Doubt | None = None
    # It is right only if the block starts a sentence, and does not go on with one after some code.
    needs_full_stop_before: bool = False


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def is_slow(self) -> bool:
        """A slow engine starts once the others have seen the whole document."""

    def knows(self, language: str) -> bool:
        """Whether it can check the language with this BCP 47 tag."""

    async def check(self, block: Block, language: str | None) -> Sequence[Correction] | None:
        """`None` for prose in a language that it lacks. Raises `MoorageError` in an outage."""

    def explain(self, prose: str, correction: Correction) -> AsyncIterator[str]:
        """The explanation, piece by piece."""

    async def aclose(self) -> None: ...
