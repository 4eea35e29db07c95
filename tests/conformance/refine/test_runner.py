import json
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from moorage.cli.commands.conform.refine_subjects import (
    OWN_ADAPTER,
    TRIALS,
    drive_own_server,
    own_server,
)
from moorage.conformance import Failure, Selection, run, self_test
from moorage.conformance.refine import runner
from moorage.conformance.refine.client import faults, scripts
from moorage.conformance.refine.client import suite as client
from moorage.conformance.refine.client.own_adapter import OwnAdapter
from moorage.conformance.refine.live import suite as live
from moorage.conformance.refine.relay import Tap
from moorage.core.errors import MoorageError
from tests.support.command_line import moorage


def failures(report):
    assert report.passed, report.problems
    return {
        case.id: case.failure for case in report.cases if case.verdict not in ("pass", "skipped")
    }


@pytest.mark.slow
async def test_our_client_passes_on_the_makers_scenarios_and_vectors(upstream):
    assert (
        failures(await run(client.subject("ours", OwnAdapter(), upstream / "refine", True))) == {}
    )


@pytest.mark.slow
async def test_our_server_passes(tmp_path):
    async with AsyncExitStack() as running:

        async def restart():
            await running.aclose()
            return await running.enter_async_context(own_server(tmp_path / "e"))

        subject = live.subject(await restart(), restart)
        report = await run(subject, selection=Selection(excluded=["*deadline", "*.wide"]))
    assert failures(report) == {}
    assert report.counts["skipped"] == 0


async def test_a_server_that_takes_less_than_it_announces_is_caught():
    result = await self_test(*TRIALS, patterns=["server-half-frames"])
    assert (result.caught, result.problems) == (1, ())


async def test_a_client_may_refuse_another_version_with_any_error():
    class Surprised(OwnAdapter):
        """Like an adapter that meets an error type which it did not expect."""

        async def play(self, probe, descriptor, scenario, root):
            if scenario == "invalid-server-inputs":
                raise Failure("the adapter to succeed", "an unexpected type of error", "crash")
            await super().play(probe, descriptor, scenario, root)

    subject = client.subject("surprised", Surprised(), None, False)
    selection = Selection(patterns=["refuses.welcome-other-version"])
    assert failures(await run(subject, selection=selection)) == {}


async def test_the_relay_alone_is_no_fault():
    cases = [case for fault in faults.FAULTS for case in fault.caught_by if "discovery" not in case]
    subject = client.subject("relayed", faults.Tapped(Tap), None, True)
    assert failures(await run(subject, selection=Selection(patterns=cases))) == {}


@pytest.mark.parametrize("scenario", live.SCENARIO_CASES)
async def test_our_server_adapter_leaves_nothing(folder, scenario):
    await drive_own_server(folder, scenario)
    assert list(folder.iterdir()) == []


def test_socket_takes_the_makers_arguments_and_gives_their_output(tmp_path):
    root = scripts.write_scripts(tmp_path)
    arguments = ("--root", root, "socket", "--scenario", "fatal-fault", "--client", *OWN_ADAPTER)
    done = moorage("conform", "refine", *arguments)
    assert done.stdout == '{"scenario":"fatal-fault","status":"ok","transport":"AF_UNIX"}\n'


async def test_an_early_exit_is_reported_with_its_words_and_without_the_token(tmp_path):
    said = "'x' * 300_000 + chr(10) + open(sys.argv[2]).read()"
    code = f"import sys; sys.stderr.write({said}); sys.exit(3)"
    with pytest.raises(MoorageError, match="exit status 3") as raised:
        await runner.run_socket(
            scripts.write_scripts(tmp_path), "dismiss", [sys.executable, "-c", code]
        )
    assert '"launchToken":"[removed]"' in str(raised.value)


@pytest.mark.slow
def test_our_client_passes_as_a_process():
    """One case for each of the adapter's ways in. The rest are run in this process."""
    names = ("scenario.base-handshake", "vectors.kit", "action.explain", "restore.resumed")
    cases = [f"--case={name}" for name in names]
    done = moorage(
        "conform", "refine", "client", "--json", "--rich", *cases, "--client", *OWN_ADAPTER
    )
    assert {case["verdict"] for case in json.loads(done.stdout)["cases"]} == {"pass"}


@pytest.mark.slow
def test_the_self_test_needs_no_writing_extra():
    code = """
import sys
sys.modules.update(harper=None, pyromark=None, symspellpy=None)
from moorage.cli import main
main(["conform", "self-test", "refine", "--fault", "server-idle-after-apply"])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
