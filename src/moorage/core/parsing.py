"""JSON and TOML that a person wrote. Both raise `ValueError`, or `RecursionError` for nesting."""

import json
import re
from typing import Any, NoReturn

_VERY_DOTTED = r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}"""


def load_json(text: str) -> Any:
    """A repeated key is a slip that must not pass unseen."""
    return json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_refuse)


def load_toml(text: str) -> dict[str, Any]:
    """With any line ending."""
    import tomllib

    if re.search(_VERY_DOTTED, text):  # tomllib's time and memory are quadratic in a key's parts.
        raise ValueError("a key has over 100 parts")
    return tomllib.loads(re.sub("\r\n?", "\n", text))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"the member {name!r} appears twice")
        members[name] = value
    return members


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")
