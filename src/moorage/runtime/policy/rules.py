"""What the user has allowed for good, and making such a rule out of one approval."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import get_args

from moorage.core.documents import DocumentStore
from moorage.core.effects import Change
from moorage.core.errors import UsageError
from moorage.core.events import Concern
from moorage.core.settings import Effect, Rule, Settings
from moorage.core.text import listed
from moorage.runtime.private_state import PrivateState

_WILDCARDS = {"**/": "(?:.*/)?", "/**": "", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_MOST_PATTERNS = 100
# Files that programs leave behind. Losing one of any other kind says nothing about the next.
_LEFTOVERS = frozenset({".bak", ".log", ".o", ".orig", ".out", ".rej", ".swp", ".tmp"})


class RuleBook:
    """The rules that hold in one folder. `save` puts new ones into the user's settings.

    `load` gives those that the settings have by now, since people edit them while a server runs.
    """

    def __init__(
        self,
        settings: Settings,
        folder: str,
        save: Callable[[Sequence[Rule]], None],
        load: Callable[[], Sequence[Rule]] | None = None,
    ) -> None:
        self.folder = folder
        self._protect = settings.protect
        self._build_output = settings.build_output
        self._save = save
        self._load = load or (lambda: settings.rules)
        self._saved: list[Rule] = []
        self._rules: list[Rule] = []
        self.reload()

    def __iter__(self) -> Iterator[Rule]:
        self.reload()
        return iter(self._rules)

    def reload(self) -> None:
        """Call this before a run of calls to `allows`."""
        configured = (
            rule
            for rule in self._load()
            if not rule.folder or os.path.realpath(os.path.expanduser(rule.folder)) == self.folder
        )
        self._rules = [*dict.fromkeys((*configured, *self._saved))]

    @property
    def hosts(self) -> list[str]:
        return [host for rule in self for host in rule.hosts]

    def allows(self, effect: str, path: str) -> bool:
        return any(effect in rule.effects and _matches(path, rule.paths) for rule in self._rules)

    def protects(self, path: str) -> bool:
        # As everywhere in the policy, a change of case is no way round.
        return bool(self._protect) and _matches(
            path.lower(), (pattern.lower() for pattern in self._protect)
        )

    def is_build_output(self, path: str) -> bool:
        return _matches(path, self._build_output)

    def adopt(self, saved: Iterable[Rule]) -> None:
        """Go by these, which other machines may have changed, besides those of the settings."""
        self._saved = [*saved]

    def discard(self, rule: Rule) -> None:
        self._saved = [each for each in self._saved if each != rule]

    def add(self, rules: Sequence[Rule]) -> None:
        if new := [rule for rule in rules if rule not in self]:
            self._save(new)
            self._saved += [rule for rule in new if rule not in self._load()]


def rules_for(
    folder: str, concerns: Iterable[Concern], changes: list[Change], patterns: Sequence[str] = ()
) -> list[Rule]:
    """Rules under which the like of these changes would raise no prompt, where a rule can do so."""
    directories = {c.label for c in changes if (e := c.after or c.before) and e.type == "directory"}
    rules = []
    for concern in concerns:
        name = "changes" if concern.rule == "ask" else concern.rule
        paths = labels_of(changes) if concern.rule == "ask" else concern.paths
        chosen = tuple(patterns) or _generalised(paths, directories, name)
        if len(chosen) <= _MOST_PATTERNS:
            effects: list[Effect] = [effect for effect in get_args(Effect) if effect == name]
            rules += [Rule((effect,), chosen, folder=folder) for effect in effects]
    return rules


def checked_rules(rules: list[Rule]) -> list[Rule]:
    if not rules:
        raise UsageError(
            "No rule can be made of this approval: its paths are protected, or too many.",
            "Approve it once, or name a pattern for the paths.",
        )
    return rules


def labels_of(changes: list[Change]) -> list[str]:
    moved = (c.label.removesuffix(c.path) + c.old_path for c in changes if c.old_path)
    return [*(change.label for change in changes), *moved]


def describe_rule(rule: Rule) -> str:
    if rule.hosts:
        return f"connections to {listed(list(rule.hosts))}"
    return f"`{', '.join(rule.effects)}` on {listed(list(rule.paths))}"


def _generalised(paths: Iterable[str], directories: set[str], effect: str) -> tuple[str, ...]:
    """A directory gives a pattern for itself, and a file may give one for its extension."""
    patterns: dict[str, None] = {}
    top = None
    for path in sorted(paths, key=lambda path: path.split("/")):
        if top and path.startswith(top):
            continue
        parent, _, name = path.rpartition("/")
        if path in directories:
            top = path + "/"
            patterns[f"{_literal(path)}/**"] = None
        elif parent and _stands_for_its_kind(suffix := os.path.splitext(name)[1], effect):
            patterns[f"{_literal(parent)}/*{_literal(suffix)}"] = None
        else:
            patterns[_literal(path)] = None
    return tuple(patterns)


def _stands_for_its_kind(suffix: str, effect: str) -> bool:
    if effect in ("deletes", "empties", "overwrites"):
        return suffix.lower() in _LEFTOVERS
    return effect == "changes" and bool(suffix)


def _literal(path: str) -> str:
    return re.sub(r"[*?\\]", r"\\\g<0>", path)


def _matches(path: str, patterns: Iterable[str]) -> bool:
    return any(_compiled(pattern).match(path) for pattern in patterns)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """A pattern starts at the top of the folder, and takes in everything below what it names."""
    pieces = re.findall(
        r"\*\*/|/\*\*$|\*\*|\\.|.", pattern.removeprefix("./").strip("/"), re.DOTALL
    )
    body = "".join(_WILDCARDS.get(piece, re.escape(piece[-1])) for piece in pieces)
    return re.compile(rf"{body}(?:/|\Z)", re.DOTALL)


class SavedRules:
    """What "always allow" has allowed in one workspace of a cluster."""

    def __init__(self, documents: DocumentStore) -> None:
        self._notes = PrivateState(documents, "rules", Rule)

    def all(self) -> list[Rule]:
        return list(self._notes.read().values())

    def add(self, rules: Sequence[Rule]) -> None:
        with self._notes.changing() as saved:
            saved |= {repr(rule): rule for rule in rules}

    def remove(self, rule: Rule) -> bool:
        with self._notes.changing() as saved:
            return saved.pop(repr(rule), None) is not None

    def clear(self) -> None:
        with self._notes.changing() as saved:
            saved.clear()
