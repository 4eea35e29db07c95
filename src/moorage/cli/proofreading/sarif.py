"""Results as SARIF 2.1.0, which code scanning services and editors read."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from moorage.cli.proofreading.findings import LINE_ENDING, Finding
from moorage.cli.proofreading.output import Failure, Result, gap_message, headline
from moorage.cli.terminal import print_json
from moorage.core.text import valid_text
from moorage.core.version import VERSION

Json = dict[str, object]

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


class SarifOutput:
    def add(self, result: Result) -> None:
        pass

    def finish(self, outcomes: Sequence[Result | Failure]) -> None:
        found = [
            (each.name, finding)
            for each in outcomes
            if isinstance(each, Result)
            for finding in each.review.findings
        ]
        rules = sorted({finding.rule for _, finding in found})
        notices = [notice for each in outcomes if (notice := _notice(each))]
        run = {
            "tool": {
                "driver": {
                    "name": "Moorage",
                    "version": VERSION,
                    "rules": [{"id": rule} for rule in rules],
                }
            },
            "invocations": [
                {
                    "executionSuccessful": all(each["level"] != "error" for each in notices),
                    "toolExecutionNotifications": notices,
                }
            ],
            "columnKind": "unicodeCodePoints",
            "results": [_result(name, each, rules.index(each.rule)) for name, each in found],
        }
        print_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _result(name: str, finding: Finding, rule_index: int) -> Json:
    lines = LINE_ENDING.split(finding.original)
    region = {
        "startLine": finding.line,
        "startColumn": finding.column,
        "endLine": finding.line + len(lines) - 1,
        "endColumn": (finding.column if len(lines) == 1 else 1) + len(lines[-1]),
    }
    artifact = _artifact(name)
    replacements = [
        {"deletedRegion": region, "insertedContent": {"text": text}}
        for text in dict.fromkeys((finding.revised, *finding.alternatives))
    ]
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": "note" if finding.confidence == "guess" else "warning",
        "message": _message(f"{headline(finding)} {finding.explanation or ''}".strip()),
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": region}}],
        "fixes": [
            {"artifactChanges": [{"artifactLocation": artifact, "replacements": [each]}]}
            for each in replacements
        ],
        "properties": {"confidence": finding.confidence},
    }


def _notice(outcome: Result | Failure) -> Json | None:
    if isinstance(outcome, Failure):
        level, text = "error", outcome.error
    elif gap := outcome.review.unchecked:
        level, text = "error" if gap.is_everything else "warning", gap_message(gap)
    else:
        return None
    place = {"physicalLocation": {"artifactLocation": _artifact(outcome.name)}}
    return {"level": level, "message": _message(text), "locations": [place]}


def _message(text: str) -> Json:
    """Braces would be placeholders (section 3.11.5), and square brackets a link (3.11.6)."""
    escapes = {"{": "{{", "}": "}}", "[": "\\[", "]": "\\]"}
    return {"text": valid_text(text).translate(str.maketrans(escapes))}


def _artifact(name: str) -> Json:
    return {"uri": Path(name).as_uri() if os.path.isabs(name) else quote(os.fsencode(name))}
