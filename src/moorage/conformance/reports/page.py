"""Reports as one self-contained page, with a column for each implementation."""

import html
from collections.abc import Callable, Iterable, Iterator, Sequence

from moorage.conformance.reports.model import EXERCISED, CaseResult, Report, Requirement
from moorage.conformance.reports.summary import conclusion, explanation, extent_of, label
from moorage.core.text import inert

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --soft: light-dark(#59636e, #9aa4af); }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.2rem; font-size: 1.2rem; } h3 { font-size: 1rem; margin: 1.4rem 0 .3rem; }
.scroll { overflow-x: auto; } table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: .4rem .7rem;
  border-bottom: 1px solid var(--line); }
thead th { border-bottom-width: 2px; } thead th + th { width: 12rem; overflow-wrap: anywhere; }
tbody th { font-weight: 400; } small { display: block; color: var(--soft); }
a { color: inherit; } code, pre { font: 13px/1.5 ui-monospace, monospace; }
pre { background: #8881; padding: .8rem; margin: 0; white-space: pre-wrap;
  overflow-wrap: anywhere; }
.good { color: light-dark(#116329, #56d364); } .idle { color: var(--soft); }
.bad { color: light-dark(#b3151f, #ff8a80); font-weight: 600; }
.noted { color: light-dark(#7d4e00, #e3b341); }
td.good { background: #2da44e1a; } td.bad { background: #cf222e1a; }
td.noted { background: #d4a72c22; }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_ABSENT = '<td class="idle">not run</td>'


def html_page(reports: Sequence[Report]) -> bytes:
    title = _text(f"Conformance: {', '.join(dict.fromkeys(report.suite for report in reports))}")
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{title}</title><style>{_STYLE}</style></head><body><h1>{title}</h1>",
        *map(_outcome, reports),
        _table("Features", "Capability", reports, _matrix(reports, lambda case: case.needs)),
        _table("Sections", "Section", reports, _matrix(reports, lambda case: (case.section,))),
        _table("Requirements", "Requirement", reports, _requirement_rows(reports)),
        _table("Cases", "Case", reports, _case_rows(reports)),
        *_findings(reports),
        "</body></html>\n",
    ]
    return "\n".join(parts).encode()


def _text(text: str) -> str:
    return html.escape(inert(text))


def _outcome(report: Report) -> str:
    facts = [f"{report.suite} {subject.version} {subject.role}" for subject in report.subjects]
    facts += [f"{k}: {v}" for subject in report.subjects for k, v in subject.details.items()]
    facts += filter(None, [report.started_at, report.kit, extent_of(report)])
    problems = "".join(f'<p class="bad">{_text(problem)}</p>' for problem in report.problems)
    return (
        f"<p><strong>{_text(report.subject_names)}</strong> "
        f'<span class="{"good" if report.passed else "bad"}">{_text(conclusion(report))}</span>'
        f"<small>{_text(' · '.join(dict.fromkeys(facts)))}</small></p>{problems}"
    )


def _table(title: str, corner: str, reports: Sequence[Report], rows: Iterable[str]) -> str:
    if not (body := "\n".join(rows)):
        return ""
    names = (corner, *(report.subject_names for report in reports))
    head = "".join(f'<th scope="col">{_text(name)}</th>' for name in names)
    return (
        f'<h2>{title}</h2><div class="scroll"><table><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def _matrix(
    reports: Sequence[Report], rows_of: Callable[[CaseResult], Iterable[str]]
) -> Iterator[str]:
    rows: dict[str, list[list[CaseResult]]] = {}
    for column, report in enumerate(reports):
        for case in report.cases:
            for name in rows_of(case):
                rows.setdefault(name, [[] for _ in reports])[column].append(case)
    for name, columns in rows.items():
        yield f'<tr><th scope="row">{_text(name)}</th>{"".join(map(_tally, columns))}</tr>'


def _requirement_rows(reports: Sequence[Report]) -> Iterator[str]:
    known: dict[tuple[str, str], Requirement] = {}
    for report in reports:
        known |= {(report.suite, each.id): each for each in report.requirements}
    for (suite, name), each in known.items():
        about = _text(f"{each.summary} ({each.section}) {each.reason or ''}")
        head = f"<code>{_text(name)}</code> {each.level.upper()}<small>{about}</small>"
        cells = (
            _tally([case for case in report.cases if report.suite == suite and name in case.covers])
            for report in reports
        )
        yield f'<tr><th scope="row">{head}</th>{"".join(cells)}</tr>'


def _tally(cases: list[CaseResult]) -> str:
    if not cases:
        return _ABSENT
    claimed = [case for case in cases if case.verdict != "not_claimed"]
    if not claimed:
        return '<td class="idle">not claimed</td>'
    if not any(case.verdict in EXERCISED or case.blocks for case in claimed):
        return '<td class="idle">skipped</td>'
    passed = sum(case.verdict in ("pass", "warning") for case in claimed)
    tones = {_tone(case) for case in claimed}
    tone = "bad" if "bad" in tones else "good" if tones == {"good"} else "noted"
    return f'<td class="{tone}">{passed} of {len(claimed)} passed</td>'


def _tone(case: CaseResult) -> str:
    if case.blocks:
        return "bad"
    return {"pass": "good", "fail": "noted", "warning": "noted"}.get(case.verdict, "idle")


def _case_rows(reports: Sequence[Report]) -> Iterator[str]:
    rows: dict[tuple[str, str], tuple[CaseResult, list[str]]] = {}
    for column, report in enumerate(reports):
        for index, case in enumerate(report.cases):
            shown = label(case)
            if case.failure or case.warnings:
                shown = f'<a href="#case-{column}-{index}">{shown}</a>'
            _, cells = rows.setdefault((report.suite, case.id), (case, [_ABSENT] * len(reports)))
            cells[column] = f'<td class="{_tone(case)}" title="{_text(case.reason)}">{shown}</td>'
    for case, cells in rows.values():
        about = _text(f"{case.rule} ({', '.join([case.section, case.level, *case.covers])})")
        name = f'<th scope="row"><code>{_text(case.id)}</code><small>{about}</small></th>'
        yield f"<tr>{name}{''.join(cells)}</tr>"


def _findings(reports: Sequence[Report]) -> list[str]:
    findings = [
        f'<h3 id="case-{column}-{index}"><span class="{_tone(case)}">{label(case)}</span> '
        f"{_text(f'{case.id} · {report.subject_names}')}</h3>"
        f"<pre>{_text(chr(10).join(explanation(case)))}</pre>"
        for column, report in enumerate(reports)
        for index, case in enumerate(report.cases)
        if case.failure or case.warnings
    ]
    return ["<h2>Findings</h2>", *findings] if findings else []
