import json
import subprocess
import sys
from pathlib import Path

import pytest

from moorage.conformance.harness import check_store
from moorage.conformance.harness.store.faults import faults, wrapped
from moorage.store.sqlite.catalog import SqliteCatalog
from tests.support.command_line import moorage
from tests.support.server import Server

CHECKOUT = Path(__file__).parents[3]


@pytest.mark.parametrize("provider", ["overlay", "mirror"])
@pytest.mark.slow
def test_moorage_passes_every_section(provider):
    done = moorage("conform", "harness", "--json", "--sandbox", provider, "--contract-version", 2)
    report = json.loads(done.stdout)
    passing = ["pass"] if provider == "overlay" else ["pass", "not_claimed"]
    failed = [case for case in report["cases"] if case["verdict"] not in passing]
    assert not failed, json.dumps(failed, indent=1)
    assert done.returncode == 0
    assert {"store": "sqlite", "provider": provider} in [s["details"] for s in report["subjects"]]


def test_a_capability_of_a_later_version_does_not_fail_an_earlier_one():
    done = moorage("conform", "harness", "--json", "--case", "store.lease.*")
    assert (done.returncode, "atomic" in done.stdout) == (0, False), done.stdout


@pytest.mark.slow
def test_a_server_is_judged_by_url_and_its_token_stays_out_of_the_report(folder):
    with Server(folder) as server:
        url, token = server.endpoints["api"], server.endpoints["token"]
        done = moorage(
            "conform", "harness", "--json", "--url", url, environ={"MOORAGE_TOKEN": token}
        )
    assert done.returncode == 0, done.stdout
    assert {case["verdict"] for case in json.loads(done.stdout)["cases"]} == {"pass", "skipped"}
    assert token not in done.stdout


@pytest.mark.slow
async def test_an_adapters_author_is_told_which_rule_is_broken():
    [fault] = [fault for fault in faults if fault.breaks == "WF-10"]
    with pytest.raises(AssertionError, match="WF-10"):
        await check_store(lambda home: wrapped(SqliteCatalog(home), fault.wrapper))


async def test_an_adapters_own_exception_is_its_failure_and_not_the_kits():
    class Broken:
        async def attach(self, folder):
            raise KeyError("oops")

    with pytest.raises(AssertionError, match="attach to return, or to raise a MoorageError"):
        await check_store(lambda _: Broken())


def test_the_generated_schemas_are_current():
    subprocess.run(
        [sys.executable, CHECKOUT / "scripts/contract_schemas.py", "--check"], check=True
    )
