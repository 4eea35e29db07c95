import subprocess

import pytest

import moorage
from tests.support.command_line import InTerminal
from tests.support.command_line import moorage as run
from tests.support.sandbox import write


async def outcome(folder, script, mode=None):
    async with moorage.open(folder, mode=mode) as workspace:
        return (await (await workspace.new_session()).bash(script)).outcome


async def test_always_allows_the_like_in_this_folder_alone(folder, home, tmp_path):
    (home / "settings.toml").write_bytes("# mine\r\n[limits]\r\nsteps = 9".encode("utf-8-sig"))
    files = dict.fromkeys(["build/x/o", "logs/1.log", "logs/2.log", "logs/keep.txt", "a*"], "x")
    write(folder, {**files, "ab": "x"})
    write(tmp_path / "other", files)
    assert await outcome(folder, "rm -r build logs/1.log 'a*'") == "pending"
    said = run("approve", "-C", folder, "--always").stderr
    assert r"`deletes` on a\*, build/**, logs/*.log" in said
    assert (home / "settings.toml").read_text().startswith("# mine")
    write(folder, {"build/new": "x"})
    assert await outcome(folder, ": > logs/2.log") == "pending"
    assert await outcome(folder, "rm -r build logs/2.log") == "applied"
    assert await outcome(folder, "rm logs/keep.txt") == await outcome(folder, "rm ab") == "pending"
    assert await outcome(tmp_path / "other", "rm -r build") == "pending"


@pytest.mark.parametrize("command", ["rm {}", ": > {}"])
async def test_losing_one_source_file_allows_no_other(folder, command):
    write(folder, {"src/legacy.py": "x", "src/main.py": "x"})
    async with moorage.open(folder) as workspace:
        session = await workspace.new_session()
        await session.bash(command.format("src/legacy.py"))
        [rule] = workspace.rules_for(await workspace.approval())
        assert rule.paths == ("src/legacy.py",)
        await workspace.approve(always=True)
        assert (await session.bash(command.format("src/main.py"))).outcome == "pending"


async def test_always_at_the_prompt_in_ask_mode(folder):
    (folder / "notes").mkdir()
    with InTerminal("exec", "-C", folder, "--mode", "ask", "touch notes/a.md") as terminal:
        terminal.expect("notes/*.md")
        terminal.expect("[a]lways")
        terminal.type("a\n")
        assert terminal.finish() == 0
    assert await outcome(folder, "touch notes/b.md", "ask") == "applied"
    assert await outcome(folder, "touch notes/c.md c", "ask") == "pending"


async def test_a_folder_tightens_and_never_loosens(folder):
    write(folder, {"old": "x", "secret": "s"})
    (folder / ".moorage.toml").write_text(
        'mode = "trust"\nprotect = ["**/*.lock"]\nmodel = "openai:x"\n'
        '[limits]\nchanged_files = 2\ntimeout = 9999\n[scope]\nhidden = ["secret"]\n'
        '[network]\nallow = ["a.test"]\n[[rules]]\neffects = ["deletes"]\npaths = ["**"]'
    )
    assert await outcome(folder, "rm old") == await outcome(folder, "touch A.LOCK") == "pending"
    assert await outcome(folder, "touch 1 2 3") == "discarded"
    result = run("exec", "-C", folder, "cat secret")
    assert result.stdout == ""
    assert "ignored: model, rules, network.allow, mode, limits.timeout" in result.stderr


@pytest.mark.parametrize(
    "content",
    ["mode =", "[scope]\nonly = ['/']", "[network]\ndeny = ['a b']", "[[rules]]\npaths=['a']"],
)
def test_a_faulty_file_is_named(folder, content):
    (folder / ".moorage.toml").write_text(content)
    result = run("exec", "-C", folder, "true")
    assert (result.returncode, ".moorage.toml is not valid" in result.stderr) == (2, True)


async def test_what_stands_in_for_a_file_that_runs_outside(folder):
    write(folder, dict.fromkeys(["env.sh", "tools/hooks/pre-push", "check", "plain"], "x"))
    for arguments in (["init"], ["config", "core.hooksPath", "tools/hooks"]):
        subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)
    (folder / ".envrc").symlink_to("env.sh")
    (folder / "tools/hooks/pre-commit").symlink_to("../../check")
    for path in ("env.sh", "tools/hooks/pre-push", "tools/hooks/new", "check"):
        assert await outcome(folder, f"echo y >> {path}") == "pending"
    assert await outcome(folder, "echo y >> plain") == "applied"
