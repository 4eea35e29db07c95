import sys
from contextlib import nullcontext

import msgspec
import pytest

from moorage.conformance import Case, Subject, Suite, run
from moorage.conformance.engine.requirements import coverage_problems, read_requirements
from tests.support.command_line import moorage

LIST = """
[server."4 Lines"]
E1.must = "A line comes back."
E2.must = "Nothing is kept."
E2.reason = "It cannot be seen."
E3.should = "It is quick."
"""


@pytest.fixture
def requirements(tmp_path):
    (tmp_path / "list.toml").write_text(LIST)
    return read_requirements(tmp_path / "list.toml")


async def passes(driver, probe):
    probe.equal(1, 1, "one")


def case(id, *covers, check=passes, **rest):
    return Case(id, check, section="4", rule="A rule.", covers=covers, **rest)


def suite(requirements, *cases):
    return Suite("echo", "server", cases, versions=["1"], requirements=requirements)


async def judged(requirements, *cases):
    return await run(Subject(suite(requirements, *cases), "it", lambda probe: nullcontext()))


@pytest.mark.parametrize(
    ("cases", "problem"),
    [
        ([case("a", "E1"), case("b", "E3", level="optional")], None),
        ([], "E1 is a MUST with neither a case nor a reason."),
        ([case("a", "E1", "E9")], "The case a covers E9, which is not a requirement."),
        ([case("a", "E1"), case("b")], "The case b covers no requirement."),
        ([case("a", "E1"), case("b", "E3")], "The case b is mandatory, but covers no MUST."),
        ([case("a", "E1", "E2")], "E2 has a case, so its reason for having none is out of date."),
    ],
)
def test_each_gap_in_coverage_is_named(requirements, cases, problem):
    found = list(coverage_problems(requirements, [suite(requirements, *cases)]))
    assert found == ([problem] if problem else [])


@pytest.mark.parametrize("more", ['E1.may = "x"', 'E4.reason = "x"', '[client.x]\nE1.must = "x"'])
def test_a_requirement_has_one_entry_and_one_level(tmp_path, more):
    (tmp_path / "list.toml").write_text(LIST + more)
    with pytest.raises(ValueError, match="needs one entry, with one level"):
        read_requirements(tmp_path / "list.toml")


async def test_a_report_quotes_the_requirement_that_a_failure_breaks(requirements, tmp_path):
    async def fails(driver, probe):
        probe.equal(2, 1, "one")

    report = await judged(requirements, case("a", "E1", check=fails))
    (saved := tmp_path / "report.json").write_bytes(msgspec.json.encode(report))
    shown = moorage("conform", "report", saved, "--html", tmp_path / "report.html").stdout
    for text in (shown, (tmp_path / "report.html").read_text()):
        assert "A line comes back." in text and "judged 1 of the role" in text


async def test_a_case_with_nothing_to_judge_is_skipped_and_covers_nothing(requirements):
    async def skips(driver, probe):
        probe.skip("It offers none.")

    report = await judged(requirements, case("a", "E1", check=skips), case("b", "E3"))
    assert (report.cases[0].verdict, report.cases[0].reason) == ("skipped", "It offers none.")
    assert {each.id: each.cases for each in report.requirements}["E1"] == ()


async def test_a_process_that_the_case_stopped_is_not_blamed_for_a_hang(requirements):
    async def hangs(driver, probe):
        process = await probe.spawn([sys.executable, "-c", "input()"])
        await process.stop()
        raise TimeoutError

    report = await judged(requirements, case("a", "E1", check=hangs))
    assert report.cases[0].failure.kind == "hang"
