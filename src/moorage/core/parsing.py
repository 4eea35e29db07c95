"""JSON, TOML and YAML that a person wrote. Each raises `ValueError` or `RecursionError`."""

import json
import re
from typing import Any, NoReturn

_VERY_DOTTED = r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}"""
_DEEPEST_YAML = 100
_MOST_YAML_VALUES = 100_000


def load_json(text: str) -> Any:
    """A repeated key is a slip that must not pass unseen."""
    return json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_refuse)


def load_toml(text: str) -> dict[str, Any]:
    """With any line ending."""
    import tomllib

    if re.search(_VERY_DOTTED, text):  # tomllib's time and memory are quadratic in a key's parts.
        raise ValueError("a key has over 100 parts")
    return tomllib.loads(re.sub("\r\n?", "\n", text))


def load_small_yaml(text: str, *, typed: bool) -> Any:
    """Another tool's settings, as PyYAML reads them. Unless `typed`, every scalar is a string."""
    import yaml

    try:
        _check_yaml_size(text)
        return yaml.load(text, yaml.SafeLoader if typed else yaml.BaseLoader)
    # PyYAML raises the built-in errors for a value that does not fit its tag or its escape.
    except (yaml.YAMLError, LookupError, AttributeError, TypeError, OverflowError) as error:
        raise ValueError(str(error)) from error


def _check_yaml_size(text: str) -> None:
    """PyYAML's time is quadratic in the nesting, and a few aliases can stand for billions."""
    import yaml

    count = 0
    sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.BaseLoader):
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            sizes[anchor] = count - start
        if len(unclosed) > _DEEPEST_YAML or count > _MOST_YAML_VALUES:
            raise ValueError("it is too large or too deeply nested")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"the member {name!r} appears twice")
        members[name] = value
    return members


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")
