import asyncio
import json
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from urllib.parse import quote

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.conformance import (
    Case,
    Failure,
    Fault,
    Probe,
    Selection,
    Subject,
    Suite,
    Trial,
    assert_conforms,
    run,
    self_test,
)
from moorage.conformance.engine.selection import Claims
from moorage.conformance.engine.trace import Secrets, shown
from moorage.core.errors import UsageError
from tests.support.toy.suite import FAULTS, SERVER, faulty, toy_subject


async def passes(driver, probe):
    probe.equal(1, 1, "one")


async def fails(driver, probe):
    probe.equal(2, 1, "one")


async def warns(driver, probe):
    probe.warn("haste", "delay")


async def breaks(driver, probe):
    raise KeyError("a slip in the case")


def case(id, check=passes, **rest):
    return Case(id, check, section="1", rule="A rule.", **rest)


def subject(*cases, versions=("1",), concurrency=1, **rest):
    suite = Suite("t", "r", cases, versions=versions, capabilities="xy", concurrency=concurrency)
    return Subject(suite, "it", lambda probe: nullcontext(), **rest)


@pytest.mark.parametrize(
    ("tried", "verdict", "passed"),
    [
        (case("c"), "pass", True),
        (case("c", fails), "fail", False),
        (case("c", fails, level="optional"), "fail", True),
        (case("c", warns), "warning", True),
        (case("c", fails, needs=("x",)), "not_claimed", True),
        (case("c", fails, hooks=("approve",)), "skipped", True),
        (case("c", breaks, level="optional"), "error", False),
    ],
)
async def test_verdicts_and_what_blocks(tried, verdict, passed):
    report = await run(subject(tried, case("other")))
    assert (report.cases[0].verdict, report.passed) == (verdict, passed)


async def test_a_claim_that_cannot_be_exercised_fails():
    hooked = case("c", needs=("x",), hooks=("h",), level="optional")
    report = await run(subject(hooked, case("other"), capabilities=["x"]))
    assert (report.cases[0].failure.kind, report.passed) == ("unexercised", False)
    assert (await run(subject(hooked, capabilities=["x"], hooks=["h"]))).passed
    report = await run(subject(case("other"), capabilities=["y"]))
    assert "y is claimed" in report.problems[0]


@pytest.mark.parametrize("cases", [[], [case("c", hooks=("h",))], [case("c", needs=("x",))]])
async def test_a_run_that_judges_nothing_fails(cases):
    with pytest.raises(AssertionError, match="No case judged"):
        await assert_conforms(subject(*cases))


async def test_a_version_is_never_guessed():
    two = subject(case("old", versions=("1",)), case("new", versions=("2",)), versions=("1", "2"))
    report = await run(two, selection=Selection(claims=Claims(" T", "2", ())))
    assert [each.id for each in report.cases] == ["new"]
    for selection, message in [
        (Selection(), "several versions"),
        (Selection(version="3"), "no version 3"),
        (Selection(version="1", claims=Claims("t", "2", ())), "disagree"),
        (Selection(claims=Claims("t", "2", ("z",))), "no capability z"),
        (Selection(claims=Claims("u", "2", ())), "is for u"),
    ]:
        with pytest.raises(UsageError, match=message):
            await run(two, selection=selection)


@pytest.mark.parametrize(
    ("known", "passed"),
    [(["Bad"], True), (["bad", "good"], False), (["bad", "gone"], False), ([], False)],
)
async def test_known_failures_reject_stale_entries(known, passed):
    selection = Selection(known_failures=dict.fromkeys(known, ""))
    report = await run(subject(case("good"), case("bad", fails)), selection=selection)
    assert report.passed == passed


async def test_concurrency_is_bounded_and_a_lone_case_is_alone():
    running, seen = set(), {}

    def counting(name):
        async def check(driver, probe):
            running.add(name)
            await asyncio.sleep(0.01)
            seen[name] = len(running)
            running.remove(name)

        return case(name, check, alone=name == "d")

    report = await run(subject(*map(counting, "abcdefg"), concurrency=2))
    assert [each.id for each in report.cases] == list("abcdefg")
    assert (max(seen.values()), seen["d"]) == (2, 1)


@pytest.mark.parametrize(
    ("wrapper", "kind", "seen"),
    [
        ("None", "hang", "nothing within"),
        ("1 / 0", "crash", "exit status 1"),
        ("__import__('os').kill(__import__('os').getpid(), 9)", "crash", "signal 9"),
        ("[]", "mismatch", "Expected `object`"),
        ("sys.exit()", "closed", "exit status 0"),
        ("[print('x' * 9999, end='') for _ in iter(int, 1)]", "flood", "standard output"),
        ("[print('x', 'y' * 999, file=sys.stderr) for _ in iter(int, 1)]", "flood", "error"),
    ],
)
@pytest.mark.slow
async def test_hang_crash_and_flood_are_told_apart(wrapper, kind, seen):
    selection = Selection(patterns=["echo.same"], timeout=2 if kind == "hang" else None)
    (result,) = (await run(toy_subject((*SERVER, wrapper)), selection=selection)).cases
    assert result.failure.kind == kind
    assert seen in result.failure.seen
    assert ("x y" if seen == "error" else "toy is up") in result.stderr
    assert result.trace[0] == '> {"echo": "hi", "token": "[removed]"}'
    assert kind != "hang" or result.failure.expected == "a reply"


@pytest.mark.slow
async def test_the_whole_group_ends_even_if_it_ignores_sigterm():
    pids = []

    async def check(driver, probe):
        process = await probe.spawn(["sh", "-c", "trap '' TERM; sleep 100 & echo $$ $!; wait"])
        pids.extend((await process.read_line()).decode().split())

    def are_gone():
        command = ["ps", "-o", "stat=", "-p", ",".join(pids)]
        states = subprocess.run(command, capture_output=True, text=True).stdout.split()
        return all(state.startswith("Z") for state in states)

    await assert_conforms(subject(case("c", check)))
    assert len(pids) == 2
    await asyncio.wait_for(Probe().eventually(are_gone, "no process"), 30)


async def test_a_server_that_dies_ends_a_case_that_waits_elsewhere():
    async def check(driver, probe):
        await probe.spawn(["sh", "-c", "echo last words >&2; exit 3"], must_live=True)
        await asyncio.Event().wait()

    (result,) = (await run(subject(case("c", check)))).cases
    assert (result.failure.kind, result.failure.seen) == ("crash", "exit status 3")
    assert result.stderr == "last words\n"


async def test_a_secret_learnt_late_is_removed_from_the_whole_report():
    async def leaks(driver, probe):
        probe.received("x" * 1995 + "late-value")
        probe.fail("no late-value", {"in": "late-value", "and": "early-value"})

    async def learns(driver, probe):
        probe.secret("late-value")

    judged = subject(case("a", leaks), case("b", learns), secrets=["early-value"])
    text = msgspec.json.encode(await run(judged, rerun=lambda id: "go early-value"))
    assert b"late-" not in text
    assert b"early-" not in text


@given(st.text(min_size=1, max_size=20).map("QZQZ".__add__))
def test_a_secret_is_removed_in_every_spelling(secret):
    secrets = Secrets()
    secrets.add(secret)
    for form in (secret, secret.encode(), {"a": secret}, json.dumps(secret), quote(secret)):
        assert "QZQZ" not in secrets.clean(shown(form))


@pytest.mark.parametrize(
    "text",
    [
        '{"launchToken":"hunter22"}',
        json.dumps(json.dumps({"password": "a hunter22"})),
        "Authorization: Bearer hunter22",
        "GET /x?code=hunter22&y=1",
        "https://me:hunter22@localhost/",
    ],
)
def test_named_secrets_are_removed_unasked(text):
    assert "hunter22" not in Secrets(["code"]).clean(text)


def test_true_is_not_one():
    with pytest.raises(Failure, match=r'expected it to be \{"a": \[1\]\}; saw \{"a": \[true\]\}'):
        Probe().equal({"a": [True]}, {"a": [1]}, "it")


async def test_self_test_reports_survivors_and_flaws():
    harmless = Fault("harmless", "answer(request)", breaks="T-2", caught_by=("echo.same",))
    kit_error = Fault("unopenable", "\0", breaks="T-9", caught_by=("unknown.refused",))
    result = await self_test(Trial(faulty, [*FAULTS[1:], harmless, kit_error]))
    assert (result.faults, result.caught, result.passed) == (4, 2, False)
    assert [each.case for each in result.results] == ["echo.same", "unknown.refused", None, None]
    assert result.problems == (
        "2 faults break the same requirement: T-2",
        "No fault is named silent.",
    )


async def test_self_test_needs_a_sound_subject_and_a_case_that_it_passes():
    result = await self_test(Trial(lambda wrapper: faulty("{}"), FAULTS))
    assert (result.caught, result.passed) == (0, False)
    assert "without a fault does not pass" in result.problems[0]
    result = await self_test(Trial(lambda wrapper: wrapper.no if wrapper else faulty(None), FAULTS))
    assert result.caught == 0
    assert "did not open" in result.results[0].reason
    always = subject(case("good"), case("bad", fails, level="optional"))
    faults = [replace(fault, caught_by=("bad",)) for fault in FAULTS]
    assert (await self_test(Trial(lambda wrapper: nullcontext(always), faults))).caught == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '{"resume_signature":{"alg":"ES256","signature":"abcd"}}',
            '{"resume_signature":{"alg":"ES256","signature":"[removed]"}}',
        ),
        ("{'token': {}}", "{'token': {}}"),
        ('{"cookie": ["abcd", "efgh"], "a": 1}', '{"cookie": [removed], "a": 1}'),
        ("password={abcd next", "password=[removed] next"),
    ],
)
def test_removing_a_secret_keeps_the_shape_around_it(text, expected):
    assert Secrets().clean(text) == expected == Secrets().clean(expected)
