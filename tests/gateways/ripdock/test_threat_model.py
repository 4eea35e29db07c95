import re
from pathlib import Path

from moorage.conformance.ripdock.app import suite as app
from moorage.conformance.ripdock.runtime import suite as runtime

CHECKOUT = Path(__file__).parents[3]


def test_each_control_names_a_test_or_a_case_that_exists():
    sources = "".join(path.read_text() for path in CHECKOUT.glob("tests/*/ripdock/*.py"))
    known = {case.id for suite in (app, runtime) for case in suite.SUITE.cases}
    known |= set(re.findall(r"def (test_\w+)", sources))
    page = (CHECKOUT / "docs/ripdock-threat-model.md").read_text()
    claims = page[page.index("## Claims") :]
    rows = re.findall(r"^\| (?!Threat).*\| (.*) \|$", claims, re.MULTILINE)
    named = [re.findall(r"`(.+?)`", row) for row in rows]
    assert len(named) > 20 and all(named)
    assert [name for names in named for name in names if name not in known] == []
