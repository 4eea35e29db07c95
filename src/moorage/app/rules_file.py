"""The rules in the user's settings file. It is edited as text, so comments and layout stay."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from moorage.app.settings import USER_FILE
from moorage.app.settings_file import parse, read_text
from moorage.core.atomic_write import write_private
from moorage.core.errors import UsageError
from moorage.core.settings import Rule, Settings
from moorage.store.layout import locked

_TABLE_HEADER = r"(?m)^(?=[ \t]*\[)"
_LAST_COMMENTS = r"(?m)(?:^[ \t]*(?:#.*)?\r?(?:\n|\Z))*\Z"


def load_rules(home: Path) -> Sequence[Rule]:
    """A file that cannot be read allows nothing."""
    try:
        return _settings_in(home / USER_FILE, read_text(home / USER_FILE)).rules
    except UsageError:
        return ()


def save_rules(home: Path, rules: Sequence[Rule]) -> None:
    def appended(old: str) -> str:
        return old + "".join(map(_as_toml, rules)).replace("\n", "\r\n" if "\r\n" in old else "\n")

    _edit(home, appended, "add the rule to", "Approve once.")


def remove_rule(home: Path, rule: Rule) -> None:
    _edit(home, partial(_without, home / USER_FILE, rule), "remove the rule from", "Edit it.")


def _edit(home: Path, change: Callable[[str], str], action: str, remedy: str) -> None:
    path = home / USER_FILE
    try:
        with locked(home):
            text = change(read_text(path)).lstrip()
            _settings_in(path, text)
            # People keep settings in a repository, behind a link.
            write_private(Path(os.path.realpath(path)), text.encode())
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Could not {action} {path}: {error}.", remedy) from error


def _without(path: Path, rule: Rule, text: str) -> str:
    """Drop the rule's tables, but not the comments after them, which are about what follows."""
    before, tables = _settings_in(path, text), re.split(_TABLE_HEADER, text)
    for index, table in enumerate(tables):
        with suppress(UsageError):
            if index and _settings_in(path, table) == Settings(rules=(rule,)):
                tables[index] = re.findall(_LAST_COMMENTS, table)[0]
    wanted = replace(before, rules=tuple(each for each in before.rules if each != rule))
    with suppress(UsageError):
        if _settings_in(path, result := "".join(tables)) == wanted:
            return result
    raise UsageError(f"In {path}, that rule is not a [[rules]] table of its own.", "Edit it there.")


@lru_cache(maxsize=1)
def _settings_in(path: Path, text: str) -> Settings:
    return parse(path, text, Settings)[0]


def _as_toml(rule: Rule) -> str:
    # JSON's strings and lists are also TOML's, but for the one character that TOML wants escaped.
    given = [(key, value) for key, value in msgspec.structs.asdict(rule).items() if value]
    lines = [f"{key} = {msgspec.json.encode(value).decode()}\n" for key, value in given]
    return "\n[[rules]]\n" + "".join(lines).replace("\x7f", "\\u007f")
