"""YAML as plain values. Keys, dates, times and words such as `no` stay text, as in YAML 1.2.

PyYAML parses. Its constructors are not used: they expand merges without a limit, and fail in many
ways on a tag that does not fit its node.
"""

import re
from contextlib import suppress
from typing import Any

import yaml

from moorage.connectors.budget import Budget

_PARSER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD = "tag:yaml.org,2002:"
_KINDS = re.compile("o?map|set|seq|pairs|str|binary|timestamp|value|merge|null|bool|int|float")


def load_yaml(text: str) -> Any:
    """Raises `yaml.YAMLError`, `ValueError` or `RecursionError`."""
    # The parser in C builds its nodes without any limit, so the text is measured first.
    budget, depth = Budget(), 0
    for event in yaml.parse(text, _PARSER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.NodeEvent):
            budget.spend(depth)
    root = yaml.compose(text, _PARSER)
    return root and _value(root, Budget(), 0)


def _value(node: yaml.Node, budget: Budget, depth: int) -> Any:
    budget.spend(depth, len(node.value))
    if not _KINDS.fullmatch(kind := node.tag.removeprefix(_STANDARD)):
        raise _fault(node, f"the tag {node.tag} is not known")
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, budget, depth + 1)
    if isinstance(node, yaml.SequenceNode):
        return [_value(each, budget, depth + 1) for each in node.value]
    return _scalar(kind, node.value)


def _mapping(node: yaml.MappingNode, budget: Budget, depth: int) -> dict[str, Any]:
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, given in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in own:
            raise _fault(key, "a key is there twice, or is not text")
        budget.spend(depth, len(key.value))
        value = _value(given, budget, depth)
        if key.tag != _STANDARD + "merge":
            own[key.value] = value
            continue
        for source in reversed(value) if isinstance(value, list) else [value]:  # The first wins.
            if not isinstance(source, dict):
                raise _fault(given, "only mappings can be merged")
            merged |= source
    return merged | own


def _scalar(kind: str, text: str) -> Any:
    if kind == "null":
        return None
    if kind == "bool":
        return {"true": True, "false": False}.get(text.lower(), text)
    if kind == "int" and re.fullmatch("[-+]?(0|[1-9][0-9]*)", text):
        return int(text)
    if kind == "float":
        with suppress(ValueError):
            return float(text)
    return text


def _fault(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
