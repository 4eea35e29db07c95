"""A state vector: the script of one or more connections."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moorage.conformance.refine.package.reading import (
    FLAG,
    NUMBER,
    OBJECT,
    TEXT,
    demand,
    list_of,
    read,
    record,
)
from moorage.core.errors import NotFoundError
from moorage.core.text import inert_line

_STEP = record(
    {"direction": {"enum": ["client", "server"]}},
    message=OBJECT,
    messageRef=TEXT,
    rawFrameHex={**TEXT, "pattern": "^([0-9a-fA-F]{2})*$"},
    close=FLAG,
    invalid=TEXT,
    restore=TEXT,
    exhaustsSequence=FLAG,
)
_CONNECTION = record(
    {"steps": list_of(_STEP)},
    expectedOutcome=TEXT,
    sequenceStarts=record({}, client=NUMBER, server=NUMBER),
)
_SPAN = record({"location": NUMBER, "length": NUMBER})
_SCENARIO = record(
    {"formatVersion": {"const": 1}, "id": TEXT, "connections": list_of(_CONNECTION)},
    socketRunnable=FLAG,
    messages=OBJECT,
    coordinateCases=list_of(record({"id": TEXT, "text": TEXT, "range": _SPAN, "valid": FLAG})),
    applyEditCases=list_of(record({"id": TEXT, "ranges": list_of(_SPAN), "valid": FLAG})),
    expectedRestoreOrder=list_of(TEXT),
    mutationRetried=FLAG,
    wrappedToZero=FLAG,
)


@dataclass(frozen=True)
class Step:
    direction: str
    message: dict[str, Any] | None = None
    raw_frame_hex: str | None = None
    close: bool = False
    invalid: str | None = None
    restore: str | None = None
    exhausts_sequence: bool = False

    @property
    def is_refused(self) -> bool:
        return self.invalid is not None or self.raw_frame_hex is not None


@dataclass(frozen=True)
class Connection:
    steps: list[Step]
    expected_outcome: str | None = None
    sequence_starts: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Scenario:
    id: str
    connections: list[Connection]
    document: dict[str, Any]  # The whole file, for the members that only `verify` reads.


def scenario_path(root: Path, name: str) -> Path:
    return root / "vectors" / "state" / f"{name}.json"


def runnable_scenario(root: Path, name: str) -> Scenario:
    if not re.fullmatch(r"[a-z0-9-]+", name) or not scenario_path(root, name).is_file():
        known = ", ".join(path.stem for path in sorted(root.glob("vectors/state/*.json")))
        raise NotFoundError(
            f"There is no scenario {inert_line(name)}.", f"{root} has: {known or 'none'}."
        )
    scenario = read_scenario(scenario_path(root, name))
    demand(scenario.document.get("socketRunnable"), f"{name} cannot be run on a socket.")
    return scenario


def read_scenario(path: Path) -> Scenario:
    """With each reference to a message resolved."""
    document = read(path, _SCENARIO)
    name, messages = document["id"], document.get("messages", {})
    demand(
        all(isinstance(each, dict) for each in messages.values()),
        f"A message of {name} is not an object.",
    )

    def step(given: dict[str, Any]) -> Step:
        forms = given.keys() & {"message", "messageRef", "rawFrameHex"}
        demand(
            len(forms) + given.get("close", False) == 1,
            f"A step of {name} is not exactly one thing.",
        )
        reference = given.get("messageRef")
        demand(reference in (None, *messages), f"{name} has no message {reference}.")
        return Step(
            given["direction"],
            messages[reference] if reference else given.get("message"),
            given.get("rawFrameHex"),
            given.get("close", False),
            given.get("invalid"),
            given.get("restore"),
            given.get("exhaustsSequence", False),
        )

    connections = [
        Connection(
            [*map(step, each["steps"])], each.get("expectedOutcome"), each.get("sequenceStarts", {})
        )
        for each in document["connections"]
    ]
    return Scenario(name, connections, document)


def write_scenario(root: Path, name: str, connections: list[Connection]) -> None:
    def members(value: object) -> dict[str, Any]:
        return {
            re.sub("_(.)", lambda match: match[1].upper(), key): member
            for key, member in vars(value).items()
            if member
        }

    document = {"formatVersion": 1, "id": name, "socketRunnable": True, "connections": connections}
    path = scenario_path(root, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, default=members))
