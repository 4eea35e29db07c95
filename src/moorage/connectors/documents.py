"""Reading YAML, TOML and JSON as people save them, into what JSON can hold."""

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from moorage.connectors.budget import LARGEST, Budget
from moorage.connectors.yaml_values import load_yaml
from moorage.core.errors import UsageError
from moorage.core.parsing import load_json, load_toml
from moorage.core.text import inert_line, valid_text

Keys = Sequence[str | int]


@dataclass
class Document:
    source: str
    value: Any
    text: str = ""

    def fault(self, keys: Keys, cause: str, remedy: str) -> UsageError:
        line = f", line {self._line_of(keys)}" if self.text and keys else ""
        place = f", at {inert_line('.'.join(map(str, keys)))}" if keys else ""
        return UsageError(f"{inert_line(self.source)}{line}{place}: {cause}", remedy)

    def _line_of(self, keys: Keys) -> int:
        """Each key is looked for after its parent, which works in all three formats."""
        start = end = 0
        for key in (key for key in keys if isinstance(key, str)):
            spelling = "[-_ ]".join(map(re.escape, re.split("[-_ ]", key)))
            pattern = re.compile(rf"(?<![\w/-]){spelling}[\"']? *[:=.\]]", re.IGNORECASE)
            if found := pattern.search(self.text, end):
                start, end = found.span()
        return self.text.count("\n", 0, start) + 1


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {inert_line(str(path))}: {error.strerror}.") from None
    return parse_document(str(path), data)


def parse_document(source: str, data: bytes) -> Document:
    """The end of `source` tells the format. YAML, the default, reads most JSON too."""
    document = Document(source, None)
    if len(data) > LARGEST:
        raise document.fault((), "it is over 64 MB.", "Cut it down.")
    try:
        document.text = text = re.sub("\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        cause = f"it is not UTF-8 at byte {error.start}."
        raise document.fault((), cause, "Save it as UTF-8.") from None
    kind = {".json": "JSON", ".jsonc": "JSON", ".toml": "TOML"}.get(
        Path(source).suffix.lower(), "YAML"
    )
    if kind == "JSON" and re.search(r'"(mcpServers|servers)"\s*:\s*\{', text):
        text = _without_comments(text)
    try:
        parse: Any = {"JSON": load_json, "TOML": load_toml, "YAML": load_yaml}[kind]
        document.value = _plain(parse(text), Budget(), 0)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise document.fault((), f"not valid {kind}: {_explained(error)}.", "Fix that.") from None
    return document


def _without_comments(text: str) -> str:
    """Editors allow comments and trailing commas in their lists of MCP servers."""
    for extra in (r"//.*|/\*(?s:.*?)(?:\*/|\Z)", r",(?=\s*+[\]}])"):
        found = re.compile(rf'("(?:[^"\\\n]|\\.)*+"?)|{extra}')
        text = found.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return text


def _explained(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return inert_line(f"{error.problem} (line {mark.line + 1}, column {mark.column + 1})")
    return (
        "it is nested too deeply" if isinstance(error, RecursionError) else inert_line(str(error))
    )


def _plain(value: Any, budget: Budget, depth: int) -> Any:
    """What JSON can hold, with anything else as text."""
    budget.spend(depth)
    if isinstance(value, dict):
        return {valid_text(key): _plain(each, budget, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each, budget, depth + 1) for each in value]
    if isinstance(value, int) and value.bit_length() > sys.float_info.max_exp:
        raise ValueError("a number is too large")
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return valid_text(str(value))
