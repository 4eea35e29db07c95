"""Checking a text through any running Refine server."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from msgspec import structs

from moorage.cli.proofreading.coverage import unchecked
from moorage.cli.proofreading.findings import Choice, Finding, Review, Unchecked, findings_of
from moorage.cli.proofreading.projects import Project
from moorage.core.errors import MoorageError
from moorage.core.version import VERSION
from moorage.protocols.refine import (
    Client,
    Coordinates,
    FaultError,
    Identity,
    Intent,
    Presentation,
    Suggestion,
    TextBuffer,
    UnreachableError,
)
from moorage.protocols.refine.discovery import DESCRIPTOR_NAME, default_descriptor, discover
from moorage.protocols.refine.values import Syntax
from moorage.writing.details import Details
from moorage.writing.document import Document
from moorage.writing.edits import replaced
from moorage.writing.language import has_english_words
from moorage.writing.switches import rule_key
from moorage.writing.syntax.scanner import scanner_for

_IDENTITY = Identity("org.moorage.check", VERSION, "terminal")
_PATIENCE_SECONDS = 10.0
_MODEL_REMEDY = "To check another language, start the server with --model MODEL."


def find_server(named: Path | None) -> Path | None:
    """The descriptor of the server that was named, or else of the one that editors would find."""
    if named is None:
        return default_descriptor() if _is_running(default_descriptor()) else None
    path = named / DESCRIPTOR_NAME if named.is_dir() else named
    if not _is_running(path):
        raise UnreachableError(f"No Refine server is running at {named}.")
    return path


def _is_running(descriptor: Path) -> bool:
    """A server that crashed leaves its descriptor behind."""
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(5)
            probe.connect(discover(descriptor).socket_path)
    except (UnreachableError, OSError):
        return False
    return True


@asynccontextmanager
async def open_on_server(
    descriptor: Path, project: Project, text: str, syntax: Syntax, language: str | None
) -> AsyncIterator["ServerDraft"]:
    buffer = TextBuffer(text, syntax)
    async with Client(
        buffer, _IDENTITY, descriptor=descriptor, patience=_PATIENCE_SECONDS
    ) as client:
        yield ServerDraft(client, buffer, project, language)


class ServerDraft:
    """A server has settings of its own, so the project's can only take findings away."""

    def __init__(
        self, client: Client, buffer: TextBuffer, project: Project, language: str | None
    ) -> None:
        self._client = client
        self._buffer = buffer
        self._language = language
        self._disabled = frozenset(map(rule_key, project.disabled))
        self._words = project.dictionary()

    @property
    def text(self) -> str:
        return self._buffer.text

    async def review(self, *, explain: bool = False) -> Review:
        result, findings = await self._check(), []
        self._words.reload()
        for finding, suggestion in self._paired(result):
            if rule_key(finding.rule) in self._disabled or (
                self._words.has(finding.original) and not self._words.has(finding.revised)
            ):
                continue
            if explain:
                with suppress(FaultError):
                    async for so_far in self._client.explain(suggestion):
                        finding = structs.replace(finding, explanation=so_far)
            findings.append(finding)
        return Review(
            findings, None if result.coverage == "full" else self._unchecked(bool(findings))
        )

    async def apply(self, choices: Sequence[Choice]) -> int:
        """From the last to the first, so that none moves another. Each Apply needs a new check."""
        applied = 0
        for choice in reversed(choices):
            wanted = choice.finding
            if choice.text != wanted.revised:  # The protocol has no way to apply an alternative.
                change = wanted.replacement(Coordinates(self.text), choice.text)
                self._buffer.text = replaced(self.text, [change])
                self._client.changed()
                applied += 1
                continue
            for finding, suggestion in self._paired(await self._check()):
                if (finding.location, finding.diff) == (wanted.location, wanted.diff):
                    applied += await self._client.act("apply", suggestion) == "completed"
                    break
        return applied

    async def _check(self) -> Presentation:
        result = await self._client.check(Intent(forced_language_tag=self._language))
        if result.unavailable_reason == "unsupportedSource" and self._language:
            raise MoorageError(f"The server cannot check {self._language}.", _MODEL_REMEDY)
        if result.status != "complete":
            reason = result.unavailable_reason or result.status
            raise MoorageError(f"The server could not check the text ({reason}).")
        return result

    def _paired(self, result: Presentation) -> list[tuple[Finding, Suggestion]]:
        ordered = sorted(result.suggestions, key=lambda each: each.activation_range.location)
        # Another maker's server names no rule, and nobody has measured its precision.
        details = [Details.found_in(each.id) or Details(each.kind, "clear") for each in ordered]
        findings = findings_of(self.text, zip(ordered, details, strict=True))
        return list(zip(findings, ordered, strict=True))

    def _unchecked(self, has_findings: bool) -> Unchecked:
        """A server does not say what it left out, or why. Another language is the usual reason."""
        if find_spec("wordfreq") and find_spec("pyromark"):
            scanner = scanner_for(self._buffer.snapshot().sources[0].source_syntax)
            prose = [block.prose for _, block in Document.scan(self.text, scanner).blocks()]
            english = [each for each in prose if has_english_words(each)]
            gap = unchecked(
                english, [each for each in prose if not has_english_words(each)], _MODEL_REMEDY
            )
            if gap.language:
                return structs.replace(gap, is_everything=gap.is_everything and not has_findings)
        return Unchecked(False, None, "the server left it out", "With --private, Moorage says why.")
