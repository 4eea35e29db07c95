"""Applying the findings that need no one's judgement."""

import math

from moorage.cli.proofreading.findings import Choice, Draft, Finding
from moorage.writing.engine import Confidence

# Two corrections nearer than this may be two cures for one error, so one waits for the next pass.
_APART = 100


def is_fixable(finding: Finding, least: Confidence) -> bool:
    return finding.confidence in ("safe", least)


async def fix(draft: Draft, least: Confidence) -> int:
    """Each line is fixed from its end to its start, and each place once by each rule.

    So this ends even if two fixes undo each other.
    """
    fixed = 0
    reached: dict[int, int] = {}  # For each line, the column of the last fix.
    tried: set[tuple[int, int, str]] = set()
    while True:
        last_in_line = {
            each.line: each
            for each in (await draft.review()).findings
            if is_fixable(each, least)
            and each.column <= reached.get(each.line, math.inf)
            and (each.line, each.column, each.rule) not in tried
        }
        chosen: list[Finding] = []
        for each in reversed(last_in_line.values()):
            if not chosen or each.location + each.length + _APART <= chosen[-1].location:
                chosen.append(each)
                reached[each.line] = each.column
                tried.add((each.line, each.column, each.rule))
        if not chosen:
            return fixed
        fixed += await draft.apply([Choice(each, each.revised) for each in reversed(chosen)])
