"""The server suite."""

from contextlib import nullcontext
from pathlib import Path

from moorage.conformance import Subject, Suite
from moorage.conformance.refine.live import (
    connection_cases,
    document_cases,
    edge_cases,
    editor_cases,
    run_cases,
)
from moorage.conformance.refine.live.driver import RESTART, Live, Restart
from moorage.conformance.refine.requirements import REQUIREMENTS

SUITE = Suite(
    "refine",
    "server",
    [
        *connection_cases.cases,
        *document_cases.documents,
        *document_cases.actions,
        *edge_cases.cases,
        *editor_cases.cases,
        *run_cases.cases,
    ],
    versions=["1.0"],
    concurrency=4,
    requirements=REQUIREMENTS,
)

# The cases that show, on a real server, what each of the makers' scenarios is about.
SCENARIO_CASES = {
    "base-handshake": ("endpoint.*", "hello.welcomed", "document.accepted", "document.not-open"),
    "golden-writing-session": ("check.*", "explain.ends", "apply.transaction", "apply.stale"),
    "markdown-hard-line-breaks": ("apply.line-endings", "apply.transaction"),
    "typed-rejections": ("hello.other-version", "hello.invalid-client", "hello.run-is-bound"),
    "fatal-fault": ("fatal.sequence-*",),
    "reconnect-resumed": ("apply.resumed", "editors.reopens"),
    "reconnect-lost-state": ("hello.welcomed", "apply.unknown-receipt", "check.attention"),
    "sequence-exhaustion": ("fatal.sequence-last", "fatal.sequence-zero", "sequence.restarts"),
    "invalid-server-inputs": ("fatal.*", "hello.silent.*"),
}


def subject(descriptor: Path, restart: Restart | None = None) -> Subject[Live]:
    return Subject(
        SUITE,
        str(descriptor),
        lambda probe: nullcontext(Live(descriptor, probe, restart)),
        hooks=[RESTART] if restart else [],
    )
