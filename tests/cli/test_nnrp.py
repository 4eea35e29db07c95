import os
import subprocess
from contextlib import contextmanager

import pytest

from moorage.conformance import Probe
from moorage.conformance.nnrp.cases.server_driver import in_session
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.protocols.nnrp.wire import ControlRequest, MessageType
from tests.support.command_line import MOORAGE, json_lines, moorage
from tests.support.model_server import ModelServer, bash, http_error, say
from tests.support.nnrp import SCHEMES, free_url, server_process

TOKEN = {"MOORAGE_NNRP_TOKEN": "a-shared-secret"}


@contextmanager
def nnrp_serve(scheme, *options, environ=None):
    with (
        free_url(scheme) as url,
        server_process(
            *MOORAGE, "nnrp", "serve", "--json", "--listen", url, *options, environ=environ
        ) as line,
    ):
        yield line["listening"][0], {"MOORAGE_NNRP_CERTIFICATE": line["certificate"] or ""}


@pytest.mark.parametrize(
    "scheme",
    [s if s in ("unix", "quic") else pytest.param(s, marks=pytest.mark.slow) for s in SCHEMES],
)
@pytest.mark.slow
def test_an_agent_completes_a_task_with_a_remote_model(scheme, folder):
    with (
        ModelServer(bash("env > made"), say("Done.")) as models,
        nnrp_serve(scheme, environ=models.environ | TOKEN) as (url, trust),
    ):
        done = moorage("run", "-C", folder, "--model", f"nnrp:m@{url}", "Go", environ=trust | TOKEN)
    assert done.returncode == 0, done.stderr
    assert "Done." in done.stdout
    assert "a-shared-secret" not in (folder / "made").read_text()


@pytest.mark.slow
def test_call_streams_an_answer_and_reports_failures():
    with (
        ModelServer(say("Hi \x1b[2J"), http_error(400, "No good")) as models,
        nnrp_serve("tcp", environ=models.environ | TOKEN) as (url, _),
    ):
        assert moorage("nnrp", "call", url, "Hello", environ=TOKEN).stdout == "Hi \\x1b[2J\n"
        failed = moorage("nnrp", "call", "--json", url, "Hello", environ=TOKEN)
        refused = moorage("nnrp", "call", url, "Hello")
    assert (failed.returncode, refused.returncode) == (1, 1)
    assert "No good" in json_lines(failed.stdout)[-1]["error"]["message"]
    assert "token is missing or wrong" in refused.stderr


def test_echo_returns_the_body():
    with nnrp_serve("tls", "--echo") as (url, trust):
        assert (
            moorage("nnrp", "call", "--raw", url, "-", stdin="a\nb", environ=trust).stdout == "a\nb"
        )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--listen", "localhost"], "is not an NNRP address"),
        (
            ["--listen", "tls://127.0.0.1:0", "--certificate", os.devnull, "--key", os.devnull],
            "cannot be read",
        ),
    ],
)
def test_bad_options_are_usage_errors(options, words):
    done = moorage("nnrp", "serve", "--echo", *options)
    assert (done.returncode, words in done.stderr) == (2, True)


def test_the_model_of_the_settings_is_served(home):
    (home / "settings.toml").write_text('model = "mine:x"')
    done = moorage("nnrp", "serve", "-C", home, environ={"MOORAGE_MODEL": ""})
    assert done.returncode == 2 and "Unknown model 'mine:x'" in done.stderr


def test_a_server_that_is_asked_to_stop_exits_0():
    with subprocess.Popen([*MOORAGE, "nnrp", "serve", "--echo"], stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        server.terminate()
        assert server.wait(30) == 0


async def test_a_cancel_for_another_operation_on_a_known_frame_is_rejected():
    with ModelServer() as models, nnrp_serve("unix", environ=models.environ) as (url, _):
        probe = Probe()
        async with probe.cleanup:
            caller = await in_session(Place(url), probe)
            cancel = caller.packet(MessageType.CANCEL, ControlRequest(999, 1), frame_id=1)
            await caller.send(caller.submit(1, 7), cancel)
            error = await caller.until(MessageType.ERROR)
    assert b"operation 999 on frame 1" in bytes(error.body)
