"""A state vector: the script of one or more connections."""

import re
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, structs

from moorage.conformance.refine.package.reading import demand, read
from moorage.core.errors import NotFoundError
from moorage.core.text import inert_line


class _Record(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Step(_Record, frozen=True):
    direction: Literal["client", "server"]
    message: dict[str, Any] | None = None
    message_ref: str | None = None
    raw_frame_hex: str | None = None
    close: bool = False
    invalid: str | None = None
    restore: str | None = None
    exhausts_sequence: bool = False

    @property
    def is_refused(self) -> bool:
        return self.invalid is not None or self.raw_frame_hex is not None


class Connection(_Record, frozen=True):
    steps: list[Step]
    expected_outcome: str | None = None
    sequence_starts: dict[Literal["client", "server"], int] = {}


class Span(_Record, frozen=True):
    location: int
    length: int


class CoordinateCase(_Record, frozen=True):
    id: str
    text: str
    range: Span
    valid: bool


class EditCase(_Record, frozen=True):
    id: str
    ranges: list[Span]
    valid: bool


class Scenario(_Record, frozen=True):
    format_version: Literal[1]
    id: str
    connections: list[Connection]
    socket_runnable: bool = False
    messages: dict[str, dict[str, Any]] | None = None
    coordinate_cases: tuple[CoordinateCase, ...] = ()
    apply_edit_cases: tuple[EditCase, ...] = ()
    expected_restore_order: tuple[str, ...] = ()
    mutation_retried: bool = False
    wrapped_to_zero: bool = False


def scenario_path(root: Path, name: str) -> Path:
    return root / "vectors" / "state" / f"{name}.json"


def runnable_scenario(root: Path, name: str) -> Scenario:
    if not re.fullmatch(r"[a-z0-9-]+", name) or not scenario_path(root, name).is_file():
        known = ", ".join(path.stem for path in sorted(root.glob("vectors/state/*.json")))
        raise NotFoundError(
            f"There is no scenario {inert_line(name)}.", f"{root} has: {known or 'none'}."
        )
    scenario = read_scenario(scenario_path(root, name))
    demand(scenario.socket_runnable, f"{name} cannot be run on a socket.")
    return scenario


def read_scenario(path: Path) -> Scenario:
    """With each reference to a message resolved."""
    scenario = read(path, Scenario)
    for connection in scenario.connections:
        for number, step in enumerate(connection.steps):
            forms = (step.message, step.message_ref, step.raw_frame_hex, step.close or None)
            demand(forms.count(None) == 3, f"A step of {scenario.id} is not exactly one thing.")
            is_hex = re.fullmatch(r"(?:[0-9a-fA-F]{2})*", step.raw_frame_hex or "")
            demand(is_hex, f"A raw frame of {scenario.id} is not hexadecimal.")
            if step.message_ref is not None:
                message = (scenario.messages or {}).get(step.message_ref)
                demand(message, f"{scenario.id} has no message {step.message_ref}.")
                connection.steps[number] = structs.replace(step, message=message, message_ref=None)
    return scenario
