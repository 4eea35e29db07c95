"""The conformance kit: what a suite is written with, and what runs one."""

from typing import TYPE_CHECKING

from moorage.core.lazy import lazy_names

if TYPE_CHECKING:
    from moorage.conformance.engine.cases import Case, Cases, Level, Subject, Suite
    from moorage.conformance.engine.failures import Failure
    from moorage.conformance.engine.faults import Fault, Faults, Trial
    from moorage.conformance.engine.probe import Probe
    from moorage.conformance.engine.process import Process, supervise
    from moorage.conformance.engine.runner import assert_conforms, run
    from moorage.conformance.engine.selection import Selection
    from moorage.conformance.engine.self_test import self_test
    from moorage.conformance.packages.checks import Facts
    from moorage.conformance.packages.locate import contract_root
    from moorage.conformance.reports.model import CaseResult, Report, Verdict
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "engine.cases": ["Case", "Cases", "Level", "Subject", "Suite"],
            "engine.failures": ["Failure"],
            "engine.faults": ["Fault", "Faults", "Trial"],
            "engine.probe": ["Probe"],
            "engine.process": ["Process", "supervise"],
            "engine.runner": ["assert_conforms", "run"],
            "engine.selection": ["Selection"],
            "engine.self_test": ["self_test"],
            "packages.checks": ["Facts"],
            "packages.locate": ["contract_root"],
            "reports.model": ["CaseResult", "Report", "Verdict"],
        },
    )

__all__ = [
    "Case",
    "CaseResult",
    "Cases",
    "Facts",
    "Failure",
    "Fault",
    "Faults",
    "Level",
    "Probe",
    "Process",
    "Report",
    "Selection",
    "Subject",
    "Suite",
    "Trial",
    "Verdict",
    "assert_conforms",
    "contract_root",
    "run",
    "self_test",
    "supervise",
]
