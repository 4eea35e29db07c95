import json
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from moorage.conformance.engine.selection import read_claims, read_known_failures
from moorage.core.errors import UsageError
from tests.support.command_line import moorage
from tests.support.toy.suite import SERVER

CHECKOUT = Path(__file__).parents[2]
HOSTILE = r"{'text': '<script>\x1b[2J\x00'} if print('\x1b[2J\x00<b>', file=sys.stderr) or 1 else 0"


def conform(*arguments):
    command = [sys.executable, "-m", "tests.support.toy", "conform", *map(str, arguments)]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)


def verdicts(done):
    return {case["id"]: case["verdict"] for case in json.loads(done.stdout)["cases"]}


def test_a_failure_is_reported_in_every_form_and_its_rerun_command_works(tmp_path):
    done = conform("toy", "--report-dir", tmp_path, "--case=*.*", "--", *SERVER, HOSTILE)
    assert done.returncode == 1
    assert "FAIL echo.same" in done.stdout
    assert 'the reply to be {"text": "hi"}' in done.stdout
    page = (tmp_path / "report.html").read_text()
    for text in (done.stdout, page):
        assert "\x1b" not in text
        assert "opensesame" not in text
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    junit = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert junit.attrib == {"tests": "3", "failures": "2", "errors": "0", "skipped": "1"}
    rerun = shlex.split(json.loads((tmp_path / "report.json").read_text())["cases"][0]["rerun"])
    assert rerun == ["moorage", "conform", "toy", "--case", "echo.same", "--", *SERVER, HOSTILE]
    assert verdicts(conform("toy", "--json", *rerun[3:])) == {"echo.same": "fail"}


def test_a_manifest_selects_cases_and_saved_reports_compare(tmp_path):
    manifest, first, second = (tmp_path / name for name in ("m.json", "1.json", "2.json"))
    claims = {
        "contract": "toy",
        "version": "1",
        "capabilities": ["shout"],
        "implementation": "Loud",
    }
    manifest.write_text(json.dumps(claims), encoding="utf-8-sig")
    done = conform("toy", "--json", "--capabilities", manifest, "--report", first, "--", *SERVER)
    assert (done.returncode, set(verdicts(done).values())) == (0, {"pass"})
    conform("toy", "--name", "Quiet", "--report", second, "--", *SERVER)
    compared = conform("report", first, second, "--html", tmp_path / "both.html").stdout
    assert compared.splitlines()[-1].split() == ["shout.upper", "pass", "not", "claimed"]
    page = (tmp_path / "both.html").read_text()
    assert '<th scope="col">Loud</th><th scope="col">Quiet</th>' in page
    assert 'shout</th><td class="good">1 of 1 passed</td><td class="idle">not claimed' in page


def test_list_show_and_self_test():
    assert "unknown.refused" in conform("list", "toy").stdout
    assert "T-1" in conform("show", "ECHO.same").stdout
    done = conform("self-test", "--json")
    result = json.loads(done.stdout)["suites"]["toy"]
    assert (done.returncode, result["faults"], result["caught"]) == (0, 3, 3)
    assert [each["kind"] for each in result["results"]] == ["hang", "closed", "mismatch"]


def test_a_subject_that_cannot_start_is_a_usage_error():
    done = conform("toy", "/no/such/program")
    assert done.returncode == 2
    assert "Cannot start /no/such/program" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "nnrp client -- {}",
        "refine client --case frames.* --client {}",
        "refine client --rich --case apply.* --client {}",
        "nnrp routes -- {}",
        "ripdock app --case tls.* -- {}",
    ],
)
def test_each_suite_says_when_it_cannot_start_its_subject(arguments):
    done = moorage("conform", *arguments.format("/no/such/program").split())
    assert (done.returncode, "Cannot start /no/such/program" in done.stderr) == (2, True)


def test_known_failures_as_people_save_them(tmp_path):
    path = tmp_path / "known"
    path.write_bytes(b"\xef\xbb\xbf a.b  # slow \r\n\r\n# note\r\nc\r\n")
    assert read_known_failures(path) == {"a.b": "slow", "c": ""}
    path.write_text("a\nb because")
    with pytest.raises(UsageError, match="line 2"):
        read_known_failures(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"contract": "toy", "capabilities": []}', "missing required field `version`"),
        ('{"version": "1", "version": "2"}', "appears twice"),
        ("{", "line 1"),
        ("[" * 100_000, "too deeply"),
    ],
    ids=["no version", "duplicate", "cut short", "deep"],
)
def test_a_bad_manifest_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_claims(tmp_path / "m.json")
