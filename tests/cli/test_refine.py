import codecs
import json
import signal
from pathlib import Path

import pytest

from moorage.cli.proofreading import files
from moorage.core.errors import ConflictError
from tests.support.command_line import moorage
from tests.support.model_server import ModelServer, say
from tests.support.refine import serving

TEXT = "🙂 This is teh end.\r\n\r\n`teh` We did not recieve it.\rA café.\n"
FIXED = TEXT.replace("is teh", "is the").replace("recieve", "receive")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server where editors look, and the environment in which to find it."""
    user = tmp_path_factory.mktemp("user")
    environ = {"HOME": str(user), "MOORAGE_HOME": str(user)}
    (user / "dictionary.txt").write_text("frobnicate -> adjust\n")
    with serving(environ=environ):
        yield {"HOME": str(user)}


@pytest.mark.slow
def test_findings_have_a_place_and_a_diff_and_fail_the_run(folder):
    (path := folder / "a.md").write_bytes(f"{TEXT}\n\x1b[31m teh end".encode())
    done = moorage("refine", "check", "--explain", path, environ={"HOME": str(folder)})
    assert done.returncode == 1
    assert (
        f'{path}:1:11: grammar: "teh" -> "the" [Spelling]\n    🙂 This is [-teh-]{{+the+}} end.'
        in done.stdout
    )
    assert f"{path}:3:18: " in done.stdout
    assert "is not in the dictionary" in done.stdout
    assert "\x1b" not in done.stdout
    assert list(folder.iterdir()) == [path]


@pytest.mark.slow
def test_it_uses_the_running_server(server):
    done = moorage("refine", "check", "--json", "-", environ=server, stdin="🙂 We frobnicate it.")
    (finding,) = json.loads(done.stdout)["files"][0]["findings"]
    assert (finding["column"], finding["location"], finding["revised"]) == (6, 6, "adjust")


@pytest.mark.slow
def test_a_running_server_tells_rules_guesses_and_languages(folder, server):
    (path := folder / "a.md").write_text("We frobnicate it. He go home. The fox jumsp over it.")
    (german := folder / "b.md").write_text("Das ist ein schöner Tag und wir gehen spazieren.")
    arguments = ("--fix", "--json", "--disable", "PronounVerbAgreement", path, german)
    done = moorage("refine", "check", *arguments, environ=server)
    first, second = json.loads(done.stdout)["files"]
    (finding,) = first["findings"]
    assert (finding["rule"], finding["confidence"], finding["alternatives"]) == (
        "Spelling",
        "guess",
        ["jump"],
    )
    assert path.read_text() == "We adjust it. He go home. The fox jumsp over it."
    assert (second["unchecked"]["everything"], second["unchecked"]["language"]) == (True, "de")


@pytest.mark.slow
def test_fix_keeps_mark_line_endings_mode_and_links(folder, server):
    (path := folder / "target").write_bytes(codecs.BOM_UTF8 + TEXT.encode())
    path.chmod(0o640)
    (link := folder / "link.MD").symlink_to("target")
    done = moorage("refine", "check", "--fix", link, environ=server)
    assert (done.returncode, done.stdout) == (0, "Fixed 2. 0 findings in 1 file.\n")
    assert path.read_bytes() == codecs.BOM_UTF8 + FIXED.encode()
    assert (path.stat().st_mode & 0o777, sorted(folder.iterdir())) == (0o640, [link, path])


def test_a_bad_file_is_named_and_the_rest_are_checked(folder, server):
    contents = {"binary": b"\0\1", "latin": b"caf\xe9", "huge": b"a" * 1_048_577, "empty": b""}
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    paths = [folder / name for name in (*contents, "absent")]
    done = moorage("refine", "check", "--json", *paths, environ=server)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert [each["path"] for each in json.loads(done.stdout)["files"] if "error" not in each] == [
        str(folder / "empty")
    ]


@pytest.mark.slow
def test_text_goes_to_a_model_only_on_request(folder):
    with ModelServer(say("Wir haben ein Haus."), say("Das Verb folgt dem Subjekt.")) as model:
        environ, text = model.environ | {"HOME": str(folder)}, "Wir hat ein Haus."
        moorage("refine", "check", "-", environ=environ, stdin=text)
        assert model.requests == []
        arguments = ("--model", environ["MOORAGE_MODEL"], "--explain", "--json", "-")
        done = moorage("refine", "check", *arguments, environ=environ, stdin=text)
    (finding,) = json.loads(done.stdout)["files"][0]["findings"]
    assert (finding["revised"], finding["explanation"]) == ("haben", "Das Verb folgt dem Subjekt.")


def test_a_file_that_changed_meanwhile_is_not_overwritten(folder):
    (path := folder / "a").write_text("teh")
    file = files.read(path, "utf-8")
    path.write_text("theirs")
    with pytest.raises(ConflictError):
        files.replace(file, "the")
    assert [each.read_text() for each in folder.iterdir()] == ["theirs"]


@pytest.mark.slow
def test_the_server_recovers_from_a_crash_and_withdraws_cleanly(folder):
    def socket_of(descriptor):
        return Path(json.loads(descriptor.read_text())["socketPath"])

    with serving("--descriptor-dir", folder) as (process, descriptor):
        stale = socket_of(descriptor)
        process.kill()
    assert descriptor.exists()
    with serving("--descriptor-dir", folder) as (process, descriptor):
        fresh = socket_of(descriptor)
        assert (stale.parent.exists(), fresh.exists()) == (False, True)
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stdout.read(), process.stderr.read()) == (0, "", "")
    assert (list(folder.iterdir()), fresh.parent.exists()) == ([], False)


@pytest.mark.slow
def test_the_real_server_passes_the_live_suite(server):
    done = moorage("conform", "refine", "live", "--json", environ=server)
    cases = json.loads(done.stdout)["cases"]
    # The kit cannot restart a server that it did not start.
    assert {case["verdict"] for case in cases if case["id"] != "run.restart"} == {"pass"}
