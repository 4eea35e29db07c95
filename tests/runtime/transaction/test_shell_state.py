import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import moorage


async def test_the_directory_and_variables_outlast_a_restart(folder):
    async with moorage.open(folder) as workspace:
        session = await workspace.new_session()
        await session.bash("mkdir 'a b'; cd 'a b'; export A=1; B=2; unset PAGER; exit 3")
        assert (await (await workspace.new_session()).bash("echo $A$PWD")).stdout == f"{folder}\n"
    async with moorage.open(folder) as workspace:
        result = await (await workspace.session(session.id)).bash('echo "$A$B$PAGER $PWD"')
    assert result.stdout == f"1 {folder}/a b\n"


@settings(max_examples=30)
@given(st.lists(st.sampled_from([*"a1 \n\t\r\\\"'$`!=\x01\x1b\x7fé€", "\nexport B="])).map("".join))
async def test_any_value_carries_exactly(session, value):
    await session.bash(f"export A={shlex.quote(value)}")
    raw = []
    await session.bash('printf %s "$A$B"', on_output=lambda _, data: raw.append(data))
    assert b"".join(raw) == value.encode()


@pytest.mark.parametrize(
    "script",
    [
        "set -euo pipefail; false",
        "export PATH=/nowhere",
        "unset PATH HOME",
        "set -xeu; export SHELLOPTS BASH_ENV=/nowhere IFS=o LD_PRELOAD=/nowhere",
        "export BIG=$(head -c 200000 /dev/zero | tr '\\0' x)",
        "export BIG=$(head -c 2000000 /dev/zero | tr '\\0' x)",
        "mkdir /tmp/d; cd /tmp/d; rmdir /tmp/d",
        "mkdir /tmp/d; cd /tmp/d; chmod 0 .",
        "ls() { exit 9; }; export -f ls; exec >&- 2>&-",
        "trap 'exit 4' EXIT; ulimit -n 3; if",
        "echo junk > /run/shell; chmod 0 /run/shell",
        "kill -KILL $$",
    ],
)
async def test_no_command_spoils_the_next(session, script):
    await session.bash(script)
    result = await session.bash("false; ls -d /usr; export NEXT=ok")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "/usr\n", "")
    assert (await session.bash("echo $NEXT")).stdout == "ok\n"


async def test_a_directory_that_is_gone_is_reported_once(session, folder):
    await session.bash("mkdir d; cd d")
    await session.undo()
    result = await session.bash("pwd")
    assert (result.stdout, "d is gone" in result.notes[0]) == (f"{folder}\n", True)
    assert (await session.bash("pwd")).notes == ()


async def test_secrets_carry_over_but_stay_out_of_the_log(folder, home):
    (folder / ".env").write_text("API_KEY=hunter2\nDB=postgres://me:hunter3@db/x\nPORT=8123\n")
    async with moorage.open(folder) as workspace:
        await (await workspace.new_session()).bash("set -a; . ./.env")
    async with moorage.open(folder) as workspace:
        session = await workspace.session()
        assert (await session.bash("echo ${#API_KEY} ${#DB}")).stdout == "7 26\n"
        log = "".join([event.to_json() async for event in session.events()])
    assert "8123" in log and "hunter" not in log
    [kept] = [path for path in home.rglob("*") if path.is_file() and b"hunter" in path.read_bytes()]
    assert kept.stat().st_mode & 0o077 == 0
    kept.unlink()
    async with moorage.open(folder) as workspace:
        result = await (await workspace.session()).bash("echo $API_KEY$PORT")
    assert (result.stdout, "API_KEY, DB" in result.notes[0]) == ("8123\n", True)


@pytest.mark.parametrize(
    "script", ["cd d", "true&&pushd d", ". ./go", "source ./go", "command cd d"]
)
async def test_each_plain_way_to_move_is_noticed(session, folder, script):
    (folder / "d").mkdir()
    (folder / "go").write_text("cd d")
    await session.bash(script)
    await session.bash("ls -l")
    assert (await session.bash("pwd")).stdout == f"{folder}/d\n"
