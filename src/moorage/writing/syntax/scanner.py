"""What a syntax provides, and which scanner serves which of the protocol's syntaxes."""

from importlib import import_module
from typing import Protocol, cast

from moorage.protocols.refine.values import Syntax
from moorage.writing.blocks import Chunk

# No scanner ever lets a line ending be edited, so both kinds of Markdown share one.
_MODULES: dict[Syntax, str] = {
    "plainText": "plain",
    "markdownDocument": "markdown",
    "markdownDocumentHardLineBreaks": "markdown",
    "latexDocument": "latex",
}


class Scanner(Protocol):
    @property
    def MARKUP(self) -> frozenset[str]:
        """Characters that no edit may add or remove."""

    def body_start(self, text: str) -> int:
        """Where the front matter or preamble ends."""

    def scan(self, text: str) -> list[Chunk]:
        """The first chunk starts at 0. Scanning from any chunk's start gives the same rest."""

    def structure(self, source: str) -> object:
        """All of a block but its prose. An edit that changes this is not offered."""


def scanner_for(syntax: Syntax) -> Scanner:
    return cast(Scanner, import_module(f"moorage.writing.syntax.{_MODULES[syntax]}"))
