"""Reading YAML, TOML and JSON as people save them, into what JSON can hold."""

import codecs
import json
import math
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from moorage.core.errors import UsageError
from moorage.core.text import inert_line, valid_text

Keys = Sequence[str | int]

_LARGEST = 64_000_000
_DEEPEST = 100
_MOST_VALUES = 2_000_000
_PARSER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"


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
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {inert_line(str(path))}: {error.strerror}.") from None
    return parse_document(str(path), data)


def parse_document(source: str, data: bytes) -> Document:
    """The end of `source` tells the format. YAML, the default, reads most JSON too."""
    document = Document(source, None)
    if len(data) > _LARGEST:
        raise document.fault((), "it is over 64 MB.", "Cut it down.")
    document.text = text = re.sub("\r\n?", "\n", _decoded(data))
    kind = {".json": "JSON", ".toml": "TOML"}.get(Path(source).suffix.lower(), "YAML")
    try:
        parse: Any = {"JSON": _json, "TOML": tomllib.loads, "YAML": _yaml}[kind]
        document.value = _plain(parse(text), [_MOST_VALUES], 0)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise document.fault((), f"not valid {kind}: {_explained(error)}.", "Mend that.") from None
    return document


def _decoded(data: bytes) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeError:
        return data.decode("cp1252", errors="replace")


def _explained(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return inert_line(f"{error.problem} (line {mark.line + 1}, column {mark.column + 1})")
    return (
        "it is nested too deeply" if isinstance(error, RecursionError) else inert_line(str(error))
    )


def _json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is there twice")
        mapping[key] = value
    return mapping


class _Loader(_PARSER):  # type: ignore[misc]
    """Keys, dates, times and words such as `no` and `on` stay text, as in YAML 1.2."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[str, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                problem = "a key is there twice, or is not text"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        self.flatten_mapping(node)
        node.value = [*{key.value: (key, value) for key, value in node.value}.values()]
        return {key.value: self.construct_object(value, deep) for key, value in node.value}

    def construct_word(self, node: Any) -> Any:
        if node.tag == _TAG + "int" and re.fullmatch("[-+]?(0|[1-9][0-9]*)", node.value):
            return int(node.value)
        return {"true": True, "false": False}.get(node.value.lower(), node.value)


for _name in ("bool", "int", "timestamp", "value"):
    _Loader.add_constructor(_TAG + _name, _Loader.construct_word)


def _yaml(text: str) -> Any:
    # The parser in C recurses without a limit while it builds, but not while it only scans.
    depth = 0
    for event in yaml.parse(text, _PARSER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            raise RecursionError
    return yaml.load(text, _Loader)


def _plain(value: Any, budget: list[int], depth: int) -> Any:
    """A copy with no sharing. The budget stops aliases that would expand without end."""
    budget[0] -= 1
    if depth > _DEEPEST:
        raise RecursionError
    if budget[0] < 0:
        raise ValueError(f"it has over {_MOST_VALUES:,} values")
    if isinstance(value, dict):
        return {valid_text(key): _plain(each, budget, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each, budget, depth + 1) for each in value]
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return valid_text(str(value))
