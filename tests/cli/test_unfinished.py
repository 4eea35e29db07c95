import json
import os
import subprocess

import pytest

from tests.support.command_line import MOORAGE, moorage
from tests.support.model_server import ModelServer, bash, say, stall


@pytest.mark.slow
def test_a_killed_turn_shows_and_goes_on_with_no_command_run_again(folder):
    (folder / "old").write_text("x")
    with ModelServer(bash("echo once >> count"), stall(), bash("rm old"), say("Done.")) as model:
        command = [*MOORAGE, "run", "-C", folder, "Tidy up"]
        with subprocess.Popen(command, env=os.environ | model.environ) as process:
            model.wait_for_requests(2)
            process.kill()
        assert "Tidy up  (interrupted)" in moorage("status", "-C", folder).stdout
        assert moorage("resume", "-C", folder, environ=model.environ).returncode == 75
    status = json.loads(moorage("status", "-C", folder, "--json").stdout)
    assert [turn["state"] for turn in status["turns"]] == ["waiting"]
    assert status["approvals"][0]["concerns"][0]["paths"] == ["old"]
    assert (folder / "count").read_text() == "once\n"
    assert "No turn was interrupted" in moorage("resume", "-C", folder).stderr
