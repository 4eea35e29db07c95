"""The client suite."""

import os
from contextlib import nullcontext
from pathlib import Path

from moorage.conformance import Subject, Suite
from moorage.conformance.refine.client import (
    action_cases,
    apply_cases,
    discovery_cases,
    reconnect_cases,
    transport_cases,
    vector_cases,
)
from moorage.conformance.refine.client.adapters import Adapter
from moorage.conformance.refine.client.subject import OWN_SCRIPTS, PACKAGE, RICH, ClientUnderTest
from moorage.conformance.refine.requirements import REQUIREMENTS

SUITE = Suite(
    "refine",
    "client",
    [
        *transport_cases.cases,
        *discovery_cases.cases,
        *vector_cases.cases,
        *action_cases.cases,
        *apply_cases.cases,
        *reconnect_cases.cases,
    ],
    versions=["1.0"],
    concurrency=3,
    requirements=REQUIREMENTS,
)


def subject(
    name: str, adapter: Adapter, package: Path | None, rich: bool
) -> Subject[ClientUnderTest]:
    offered = {
        RICH: rich,
        PACKAGE: package is not None,
        OWN_SCRIPTS: rich or package is None,
        discovery_cases.CHOWN: os.geteuid() == 0,
    }
    return Subject(
        SUITE,
        name,
        lambda _: nullcontext(ClientUnderTest(adapter, package)),
        hooks=[hook for hook, is_offered in offered.items() if is_offered],
        details={"scenarios": "the makers'" if package else "the kit's"},
    )
