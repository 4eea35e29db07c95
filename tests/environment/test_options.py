"""`--env`, `--show` and `[environment]`."""

import pytest

from moorage.core.errors import UsageError
from tests.support.command_line import moorage as run
from tests.support.sandbox import write


def test_variables_and_paths_are_passed_by_flag(sandbox, folder, tmp_path):
    write(tmp_path, {"data/f": "shown", "other": "hidden"})
    environ = {"ONE": "1", "APP_TWO": "2", "FOUR": "4"}
    flags = ["--env=ONE", "--env=APP_*", "--env=THREE=3", "--env=NONE", f"--show={tmp_path}/data"]
    script = f"echo $ONE$APP_TWO$THREE$FOUR; cd {tmp_path}; cat data/f other; echo x > data/f"
    done = run("exec", "-C", folder, *flags, script, environ=environ)
    assert (done.stdout, (tmp_path / "data/f").read_text()) == ("123\nshown", "shown")
    assert "NONE is not set" in done.stderr


async def test_the_settings_widen_and_the_folders_own_do_not(
    bash, folder, home, tmp_path, monkeypatch
):
    write(tmp_path, {"yours": "yours", "theirs": "theirs"})
    monkeypatch.setenv("YOURS", "1")
    monkeypatch.setenv("THEIRS", "2")
    text = '[environment]\nvariables = ["{}"]\npaths = ["../{}"]\n'
    (home / "settings.toml").write_text(text.format("YOURS", "yours"))
    (folder / ".moorage.toml").write_text(text.format("THEIRS", "theirs"))
    assert (await bash("echo $YOURS$THEIRS; cat ../yours ../theirs")).stdout == "1\nyours"


async def test_showing_a_parent_keeps_the_folder_writable_and_the_state_hidden(
    sandbox, bash, folder, home
):
    (home / "settings.toml").write_text(f'[environment]\npaths = ["{home.parent}"]\n')
    write(folder.parent, {"beside": "beside"})
    result = await bash(f"cat ../user/.gitconfig {folder.parent}/beside {home}/*.toml; touch made")
    assert result.stdout == "beside"
    assert (folder / "made").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('paths = ["link"]', "link in the folder"),
        ('paths = ["/"]', "has its own"),
        ('paths = ["{home}"]', "own state"),
        ('variables = ["a b"]', "not a variable's name"),
        ('variables = ["HTTPS_PROXY"]', "the sandbox sets it"),
        ("publish = [70000]", "not a port"),
    ],
)
async def test_what_cannot_be_given_is_refused(bash, folder, home, user_home, line, words):
    (folder / "link").symlink_to(user_home)
    (home / "settings.toml").write_text("[environment]\n" + line.format(home=home))
    with pytest.raises(UsageError, match=words):
        await bash("true")
