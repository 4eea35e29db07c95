"""Reports as JUnit XML. Only what fails the run is a failure here, so CI agrees with the kit."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from moorage.conformance.reports.model import CaseResult, Report
from moorage.conformance.reports.summary import explanation, label, one_line
from moorage.core.text import inert

_COUNTED = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}
_NOT_CHARACTERS = re.compile("[\ufffe\uffff]")


def junit_xml(reports: Sequence[Report]) -> bytes:
    root = Element("testsuites")
    for report in reports:
        suite = SubElement(root, "testsuite", name=f"{report.suite}: {report.subject_names}")
        suite.attrib |= {"time": f"{report.seconds:.3f}", "timestamp": report.started_at}
        for case in report.cases:
            _add_case(suite, report.suite, case)
        for number, problem in enumerate(report.problems, 1):
            element = SubElement(suite, "testcase", classname=report.suite, name=f"run.{number}")
            SubElement(element, "failure", message=problem, type="run")
    for element in (root, *root):
        for name, path in _COUNTED.items():
            element.set(name, str(len(element.findall(f".//testcase{path}"))))
    indent(root)
    text = _NOT_CHARACTERS.sub("\ufffd", inert(tostring(root, encoding="unicode")))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()


def _add_case(suite: Element, contract: str, case: CaseResult) -> None:
    element = SubElement(suite, "testcase", classname=f"{contract}.{case.role}", name=case.id)
    element.set("time", f"{case.seconds:.3f}")
    text = "\n".join(explanation(case))
    message = one_line(case.failure) if case.failure else case.reason
    if case.blocks:
        tag = "error" if case.verdict == "error" else "failure"
        kind = case.failure.kind if case.failure else "mismatch"
        SubElement(element, tag, message=message, type=kind).text = text
    elif case.verdict == "warning":
        SubElement(element, "system-out").text = text
    elif case.verdict != "pass":
        SubElement(element, "skipped", message=f"{label(case)}: {message}").text = text
