"""What a validation found, and which of its failures decide the exit status."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from moorage.conformance.reports.model import Level

Gate = Literal["mandatory", "all"]


class Reported(NamedTuple):
    id: str
    level: Level
    outcome: str


class Tally(NamedTuple):
    counts: dict[str, int]  # What the command prints.
    failures: list[Reported]  # Skipped ones too.


def tally(noun: str, labels: Mapping[str, str], reported: Iterable[Reported]) -> Tally:
    """`labels` gives each outcome's name in the summary. The first is the good one."""
    results = list(reported)
    counted = Counter(labels[each.outcome] for each in results)
    counts = {"selected": len(results)} | {label: counted[label] for label in labels.values()}
    good = next(iter(labels))
    return Tally(
        {f"{label}_{noun}": count for label, count in counts.items()},
        [each for each in results if each.outcome != good],
    )


def blocks(level: Level, gate: Gate | None) -> bool:
    return gate == "all" or gate == level
