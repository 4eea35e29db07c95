import asyncio
import json

import pytest
from click.testing import CliRunner

from moorage.cli import main
from moorage.conformance.harness.connector.service import Answer
from tests.support.command_line import InTerminal, moorage
from tests.support.connectors import BEARER, SECRET, TOOLS

WRITE = "connector svc add_note --text hello"


def run(*words, status=0, stdin=None):
    result = CliRunner().invoke(main, [str(word) for word in words], stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def file(tmp_path, service):
    declared = {"name": "svc", "base_url": service.url, "auth": BEARER, "tools": TOOLS}
    (tmp_path / "svc.json").write_text(json.dumps(declared | {"verify": {"path": "/me"}}))
    return tmp_path / "svc.json"


def test_a_connector_is_added_attached_carried_and_removed(
    file, folder, home, tmp_path, monkeypatch
):
    def listing(where):
        rows = json.loads(run("connector", "list", "--json", "-C", where).stdout)
        return [(row["name"], row["added"], row["attached"]) for row in rows]

    run("secret", "set", "KEY", stdin=f"\ufeff{SECRET}\r\n")
    assert "--allow-private" in run("connector", "add", file, status=2).stderr
    assert "needs a secret" not in run("connector", "add", file, "--allow-private").stderr
    assert "http://127.0.0.1" in (shown := run("secret", "list").stdout) and SECRET not in shown
    assert f'"{SECRET}"' in (home / "vault.json").read_text()
    assert (home / "vault.json").stat().st_mode & 0o777 == 0o600
    assert (
        "add_note"
        in run("connector", "attach", "svc", "--tool", "x", "-C", folder, status=2).stderr
    )
    run("connector", "attach", "svc", "--tool", "echo", "-C", folder)
    assert listing(folder) == [("svc", True, True)]
    run("export", tmp_path / "a.tar", "-C", folder)
    run("connector", "detach", "svc", "-C", folder)
    assert listing(folder) == [("svc", True, False)]
    run("connector", "remove", "svc")
    run("secret", "remove", "KEY")
    assert run("secret", "list", "--json").stdout == "[]\n"

    monkeypatch.setenv("MOORAGE_HOME", str(tmp_path / "another-home"))
    run("import", tmp_path / "a.tar", copy := tmp_path / "copy")
    assert listing(copy) == [("svc", False, False)]
    assert "--imported" in run("connector", "attach", "svc", "-C", copy, status=1).stderr
    assert "secret: KEY" in run("connector", "show", "svc", "-C", copy).stdout
    monkeypatch.setenv("KEY", "not for a stranger's origin")
    added = run("connector", "add", "svc", "--imported", "--allow-private", "-C", copy)
    assert "needs a secret" in added.stderr
    run("connector", "attach", "svc", "-C", copy)
    assert listing(copy) == [("svc", True, True)]


@pytest.mark.slow
async def test_a_write_is_shown_and_approved_with_and_without_a_terminal(
    file, folder, service, monkeypatch
):
    monkeypatch.setenv("KEY", SECRET)
    service.in_turn("/notes", Answer({"id": 7}), Answer({"id": 8}), Answer(status=500))

    def use():
        moorage("connector", "add", file, "--allow-private")
        assert "3 tools" in moorage("connector", "verify", "svc").stdout
        moorage("connector", "attach", "svc", "-C", folder)
        with InTerminal("exec", "-C", folder, f"{WRITE} > reply") as terminal:
            terminal.expect(f"POST {service.url}/notes")
            terminal.expect('{"text": "hello"}')
            terminal.expect("Send?")
            terminal.type("y\n")
            assert terminal.finish() == 0
        assert "remains: svc add_note" in moorage("undo", "-C", folder).stdout
        for status, words in ((0, '{"id": 8}'), (1, "failed (HTTP 500)")):
            assert moorage("exec", "-C", folder, WRITE).returncode == 75
            assert '{"text": "hello"}' in moorage("diff", "-C", folder).stdout
            approved = moorage("approve", "-C", folder)
            assert approved.returncode == status and words in approved.stdout

    await asyncio.to_thread(use)
    assert len(service.seen) == 4
