"""Checking the makers' package as their `make test` does, without Node."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from moorage.conformance.ripdock.frames import at
from moorage.core.errors import UsageError
from moorage.core.schemas import SchemaSet
from moorage.protocols.ripdock import routes

# Each folder of fixtures, and its schema.
GROUPS = {
    "events": "event",
    "http/runtime-identity": "runtime-identity-model",
    "http/runtime-metadata": "runtime-metadata-response",
    "http/device-identity": "device-identity-model",
    "http/pairing-result": "pairing-result",
}
_UNIONS = ("main-event.schema.json", "transfer-event.schema.json")
_TUNNEL_GUIDE = "examples/cloudflare"
_STATUS = f"POST {routes.STATUS}"
_WRONG_ROUTES = re.compile(rf"/ripdock/admin\b|GET\s+{routes.STATUS}")
_WRONG_TERMS = re.compile(r"\b(?:adapter|backend|dev harness)\b")
_ROUTES = {re.sub(r"\{\w+\}", ":", route) for name, route in vars(routes).items() if name.isupper()}


class Check(Struct, frozen=True):
    """`problems` is `None` if the package lacks what the check reads."""

    name: str
    problems: list[str] | None


class Package:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._unreadable: list[str] = []
        if not (paths := sorted(root.glob("schemas/*.schema.json"))):
            raise UsageError(f"{root} has no RipDock schemas.", "Give the makers' repository.")
        self._schemas = {path.name: self._json(path) for path in paths}
        self._known = SchemaSet({f"file:///{name}": each for name, each in self._schemas.items()})

    def validator(self, name: str) -> Any:
        """Raises `ValueError` if the schema does not compile. It fetches nothing."""
        if not isinstance(self._schemas.get(name), dict):
            raise ValueError("It is missing, or is not an object")
        return self._known.compile(f"file:///{name}")

    def verify(self) -> list[Check]:
        has_prose = (self._root / "SPEC.md").exists()
        return [
            Check("parse", self._unreadable),
            Check("compile", list(self._compiling())),
            Check("fixtures", list(self._fixtures())),
            Check("coverage", list(self._coverage())),
            Check("routes", list(self._route_drift()) if has_prose else None),
            Check("terminology", list(self._terms())),
        ]

    def _compiling(self) -> Iterator[str]:
        for name in self._schemas:
            try:
                self.validator(name)
            except ValueError as error:
                yield f"{name}: {error}"

    def _fixtures(self) -> Iterator[str]:
        for group, schema in GROUPS.items():
            try:
                validator = self.validator(f"{schema}.schema.json")
            except ValueError:
                yield f"{group} cannot be checked without its schema."
                continue
            for verdict in ("valid", "invalid"):
                if not (folder := self._root / "tests/fixtures" / group / verdict).is_dir():
                    yield f"{self._name(folder)} is missing."
                for path in sorted(folder.glob("*.json")):
                    if validator.is_valid(self._json(path)) != (verdict == "valid"):
                        yield f"{self._name(path)} is not {verdict}."

    def _coverage(self) -> Iterator[str]:
        members = [each for name in _UNIONS for each in at(self._schemas, name, "oneOf") or ()]
        files = {str(at(member, "$ref")).removeprefix("./") for member in members}
        wanted = {str(at(self._schemas, name, "properties", "type", "const")) for name in files}
        fixtures = self._root.glob("tests/fixtures/events/valid/*.json")
        found = Counter(str(at(self._json(path), "type")) for path in fixtures)
        for type in sorted(wanted | found.keys()):
            if type not in wanted:
                yield f"{type} has a fixture, but is not in the event union."
            elif found[type] != 1:
                yield f"{type} has {found[type]} valid fixtures."

    def _route_drift(self) -> Iterator[str]:
        yield from self._matches(_WRONG_ROUTES, "README.md", "SPEC.md", f"{_TUNNEL_GUIDE}/*.md")
        for name in ("README.md", "SPEC.md", f"{_TUNNEL_GUIDE}/README.md"):
            if _STATUS not in self._text(self._root / name):
                yield f"{name} does not name {_STATUS}."
        headings = re.findall(r"^#+ `(?:GET|POST) (\S+)`", self._text(self._root / "SPEC.md"), re.M)
        for route in sorted(_ROUTES ^ {re.sub(r":\w+", ":", route) for route in headings}):
            yield f"{route} is {'missing from' if route in _ROUTES else 'new in'} SPEC.md."

    def _terms(self) -> Iterator[str]:
        return self._matches(_WRONG_TERMS, "README.md", "SPEC.md", "AGENTS.md", "schemas/*.json")

    def _matches(self, pattern: re.Pattern[str], *globs: str) -> Iterator[str]:
        for path in sorted(path for glob in globs for path in self._root.glob(glob)):
            for match in pattern.finditer(text := self._text(path)):
                line = text.count("\n", 0, match.start()) + 1
                yield f"{self._name(path)}:{line} has {match[0]!r}."

    def _json(self, path: Path) -> Any:
        try:
            return json.loads(self._text(path))
        except (ValueError, RecursionError) as error:
            if (problem := f"{self._name(path)}: {error}") not in self._unreadable:
                self._unreadable.append(problem)
            return None

    def _text(self, path: Path) -> str:
        try:
            return path.read_text("utf-8-sig", "replace")
        except OSError:
            return ""

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._root))
