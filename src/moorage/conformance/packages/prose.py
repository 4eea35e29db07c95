"""What can be checked in a spec's text: its requirements, its routes and its terms."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from moorage.conformance.engine.cases import Case
from moorage.conformance.reports.model import Requirement

Documents = Mapping[str, str]  # Markdown, by the name of its file.

_FENCE = re.compile(r"^ *(```|~~~).*?^ *\1", re.MULTILINE | re.DOTALL)
_CODE = re.compile(r"`[^`\n]*`")
_ITEM = r"[-*+] +|\d+\. +|\| *|#+ +"
_BLOCK_START = re.compile(rf" *(?:{_ITEM})")
_NUMBERED = re.compile(rf" *(?:{_ITEM})?\*\*([A-Z][A-Z0-9]*-\d+(?:\.\d+)*)[.:]?\*\*")
_MUST = re.compile(r'(?<!")\bMUST\b')
_ROUTE = re.compile(r"`(GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS) (/[^`\s?]*)[^`]*`")
_PARAMETER = re.compile(r"\{[^}]*\}")


def requirement_problems(documents: Documents, cases: Iterable[Case[Any]]) -> Iterator[str]:
    """A requirement is a paragraph, list item or table row that begins like `**WF-12**`."""
    covered = {name: case.id for case in cases for name in case.covers}
    numbered: set[str] = set()
    for name, text in documents.items():
        for line, block in _blocks(_without_code(text)):
            match, is_must = _NUMBERED.match(block), _MUST.search(block)
            if not match:
                if is_must:
                    yield f"{name}:{line} has a MUST with no number."
                continue
            if match[1] in numbered:
                yield f"{name}:{line} uses the number {match[1]} again."
            elif is_must and match[1] not in covered:
                yield f"{name}:{line} {match[1]} is a MUST that no case covers."
            numbered.add(match[1])
    for requirement in sorted(covered.keys() - numbered):
        yield f"The case {covered[requirement]} covers {requirement}, which no spec has."


def numbered_requirements(documents: Documents) -> Iterator[Requirement]:
    """Each has its file's name as its role, and the heading above it as its section."""
    for name, text in documents.items():
        section = name
        for _, block in _blocks(_without_fences(text)):
            if match := _NUMBERED.match(block):
                words = _CODE.sub("``", block)
                yield Requirement(
                    id=match[1],
                    level="must"
                    if _MUST.search(words)
                    else "should"
                    if "SHOULD" in words
                    else "may",
                    section=section,
                    role=PurePosixPath(name).stem,
                    summary=" ".join(block[match.end() :].split()).strip("| "),
                )
            elif block.startswith("#"):
                section = f"{name}, {block.splitlines()[0].lstrip('# ')}"


def route_problems(
    documents: Documents, real: Collection[str], is_newest: bool = True
) -> Iterator[str]:
    """Routes are written like `GET /sessions/{id}`. The names of parameters do not count."""
    found = (" ".join(route) for text in documents.values() for route in _ROUTE.findall(text))
    documented = {_PARAMETER.sub("{}", route): route for route in found}
    served = {_PARAMETER.sub("{}", route): route for route in real}
    for shape in sorted(documented.keys() - served.keys()):
        yield f"{documented[shape]} is documented but not served."
    for shape in sorted(served.keys() - documented.keys()) if is_newest else ():
        yield f"{served[shape]} is served but not documented."


def term_problems(documents: Documents, terms: Mapping[str, Iterable[str]]) -> Iterator[str]:
    for name, text in documents.items():
        prose = _without_code(text)
        for term, avoided in terms.items():
            for phrase in avoided:
                words = r"\s+".join(map(re.escape, phrase.split()))
                for match in re.finditer(rf"\b{words}s?\b", prose, re.IGNORECASE):
                    line = prose.count("\n", 0, match.start()) + 1
                    yield f'{name}:{line} says "{phrase}" where the defined term is "{term}".'


def _without_code(text: str) -> str:
    return _CODE.sub("``", _without_fences(text))


def _without_fences(text: str) -> str:
    """Lines keep their numbers."""
    return _FENCE.sub(lambda fence: "\n" * fence[0].count("\n"), text)


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    start, lines = 1, list[str]()
    for number, line in enumerate([*text.split("\n"), ""], 1):
        is_nested = bool(lines) and line.startswith(" ") and not _NUMBERED.match(line)
        begins = _BLOCK_START.match(line) or _NUMBERED.match(line)
        if lines and (not line.strip() or (begins and not is_nested)):
            yield start, "\n".join(lines)
            lines = []
        if line.strip():
            start = start if lines else number
            lines.append(line)
