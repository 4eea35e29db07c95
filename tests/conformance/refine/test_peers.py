"""Against the makers' own programs, which the machine must already have.

REFINE_PROTOCOL and REFINE_NVIM name their two repositories. Node 22.18 and Neovim 0.11, or later
ones, must be on the PATH.
"""

import json
import os
import pty
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest

from moorage.cli.commands.conform.refine_subjects import OWN_ADAPTER
from moorage.conformance.refine.client.scripts import SHARED
from tests.support.command_line import moorage
from tests.support.refine import outside, serving

pytestmark = pytest.mark.slow

# Both of the makers' editors refuse any system but macOS, though nothing in them needs it.
AS_IF_ON_MACOS = """
local real = vim.uv.os_uname
vim.uv.os_uname = function() return vim.tbl_extend("force", real(), { sysname = "Darwin" }) end
vim.opt.runtimepath:prepend(vim.env.REFINE_NVIM)
vim.opt.swapfile = false
vim.api.nvim_create_autocmd("VimEnter", { callback = function() require("refine").setup({}) end })
"""


@pytest.fixture
def package():
    return outside("REFINE_PROTOCOL", "the makers' repository")


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def theirs(package, *arguments):
    command = [sys.executable, "-B", package / "runner/conformance.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ours(package, *arguments):
    done = moorage("conform", "refine", "--root", package, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_verify_prints_what_theirs_does(package):
    assert ours(package, "verify") == theirs(package, "verify")


@pytest.mark.parametrize("scenario", SHARED)
@pytest.mark.parametrize(("mode", "flag"), [("socket", "--client"), ("server", "--adapter")])
def test_we_pass_their_runner(package, mode, flag, scenario):
    assert (
        json.loads(theirs(package, mode, "--scenario", scenario, flag, *OWN_ADAPTER))["status"]
        == "ok"
    )


@pytest.mark.parametrize("scenario", SHARED)
def test_their_client_passes_our_socket_mode(package, scenario):
    arguments = (
        "socket",
        "--scenario",
        scenario,
        "--client",
        program("node"),
        "reference/typescript/cli.ts",
    )
    assert ours(package, *arguments) == theirs(package, *arguments)


def test_their_server_adapter_works_unchanged(package):
    arguments = (
        "server",
        "--adapter",
        sys.executable,
        "tests/fake_server_adapter.py",
        "--adapter-flag",
    )
    assert ours(package, *arguments) == theirs(package, *arguments)


@pytest.mark.timeout(600)
def test_their_client_passes_our_client_suite(package):
    report = ours(
        package, "client", "--json", "--client", program("node"), "reference/typescript/cli.ts"
    )
    assert {case["verdict"] for case in json.loads(report)["cases"]} == {"pass", "skipped"}


def test_their_neovim_plugin_shows_and_applies_our_suggestion(tmp_path):
    outside("REFINE_NVIM", "the makers' Neovim plugin")
    nvim, address, environ = program("nvim"), tmp_path / "rpc", {"HOME": str(tmp_path)}
    text = "First 世界 line.\r\n🤔 한국어 is teh end.\r\n"
    (note := tmp_path / "note.md").write_bytes(text.encode())
    (init := tmp_path / "init.lua").write_text(AS_IF_ON_MACOS)
    screen, terminal = pty.openpty()  # The plugin works only with a user interface attached.

    def drain():
        with suppress(OSError):
            while os.read(screen, 65536):
                pass

    def evaluate(expression):
        command = [nvim, "--clean", "--headless", "--server", address, "--remote-expr", expression]
        return subprocess.run(command, capture_output=True, text=True, timeout=20).stdout

    def wait_for(expression, wanted):
        deadline = time.monotonic() + 60
        while wanted not in (seen := evaluate(expression)):
            assert time.monotonic() < deadline, seen
            time.sleep(0.1)

    marks = "nvim_buf_get_extmarks(0, -1, 0, -1, {})->map({_, mark -> mark[1:]})->string()"
    with (
        serving(environ=environ),
        subprocess.Popen(
            [nvim, "-u", init, "-i", "NONE", "--listen", address, note],
            env=os.environ | environ | {"TERM": "xterm"},
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
        ) as editor,
    ):
        os.close(terminal)
        threading.Thread(target=drain, daemon=True).start()
        try:
            wait_for(marks, f"[1, {len('🤔 한국어 is '.encode())}]")
            evaluate("execute('RefineNext')")
            evaluate("execute('RefineApply')")
            wait_for("getline(2)", "is the end")
            evaluate("execute('write')")
        finally:
            editor.terminate()
    os.close(screen)
    assert note.read_bytes() == text.replace("teh", "the").encode()
