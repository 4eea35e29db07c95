import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import moorage
from moorage.app.profiles import find_setup
from moorage.core.errors import UsageError
from moorage.runtime.wrapping.api_relay import scrubbed
from tests.support.model_server import ModelServer, Reply
from tests.support.trees import write
from tests.support.wrapping import wrapped_shell
from tests.test_manual import blocks, execute

KEY = "sk-real-0123456789abcdef"
PROFILE = """\ufeffprograms = ["bash"]\r
[variables]\r
GREETING = "hello"\r
[files]\r
"note.txt" = "shipped"\r
[[apis]]\r
keys = ["TOY_KEY"]\r
url = "https://toy.invalid"\r
url_variable = "TOY_URL"\r
"""
CALL = """curl -s "$TOY_URL/chat?q=1" -H "Authorization: Bearer $TOY_KEY" -H "X-Other: $TOY_KEY" \\
  -d "{\\"said\\": \\"$TOY_KEY\\"}" """


@pytest.fixture
def upstream_api(home, monkeypatch):
    write(home, {"profiles/toy.toml": PROFILE})
    with ModelServer(then=Reply(("Wrong key ", KEY[:9], KEY[9:], "."), 401)) as server:
        monkeypatch.setenv("TOY_URL", server.base_url + "/")
        monkeypatch.setenv("TOY_KEY", KEY)
        yield server


async def test_the_key_reaches_its_api_and_nothing_inside(upstream_api, session):
    async with wrapped_shell(session) as shell:
        assert await shell.run(CALL) == "Wrong key [key withheld]."
        everything = await shell.run("env; grep -rsa . /proc/[0-9]*/environ /run ~/ | tr -d '\\0'")
        assert "TOY_KEY=moorage-stand-in" in everything and KEY not in everything
        assert "No API" in await shell.run('curl -s "${TOY_URL%0}1/chat"')
        assert "No API" in await shell.run('curl -s --path-as-is "$TOY_URL/../other"')
        url = (await shell.run('echo "$TOY_URL"')).strip()
    [request] = upstream_api.requests
    assert (request.path, request.headers["authorization"]) == ("/v1/chat?q=1", f"Bearer {KEY}")
    assert KEY not in request.headers["x-other"] + json.dumps(request.body)
    await session.bash(f"curl -s {url}/chat -d '{{}}'")
    assert len(upstream_api.requests) == 1


async def test_the_settings_can_forbid_the_api(upstream_api, folder):
    settings = moorage.Settings(network=moorage.Network(enabled=False))
    async with moorage.open(folder, settings=settings) as workspace:
        session = await workspace.new_session()
        async with wrapped_shell(session) as shell:
            assert "forbid" in await shell.run(CALL)
    assert upstream_api.requests == []


async def test_a_profile_has_a_home_that_lasts_and_that_no_other_sees(
    upstream_api, tmp_path, session
):
    async with wrapped_shell(session) as shell:
        assert await shell.run("echo $GREETING; cat /run/wrap/note.txt") == "hello\nshipped"
        await shell.run("echo token >~/.login")
        assert (await session.bash("cat ~/.login /home/*/.login")).stdout == ""
    async with wrapped_shell(session, profile="none") as shell:
        assert "token" not in await shell.run("cat ~/.login /home/*/.login")
    (other := tmp_path / "other").mkdir()
    async with moorage.open(other) as workspace:
        session = await workspace.new_session()
        async with wrapped_shell(session) as shell:
            assert await shell.run("cat ~/.login") == "token\n"


@pytest.mark.parametrize(
    ("text", "environ", "complaint"),
    [
        ("programs = 3", {}, "bad.toml is not valid"),
        ("[files]\n'../x' = ''", {}, "not a plain, relative name"),
        ("hosts = ['a b']", {}, "a b"),
        ("variables = {'A=1' = ''}", {}, "not a name for a variable"),
        ('arguments = ["\\u0000"]', {}, "NUL character"),
        ("", {"ANTHROPIC_BASE_URL": "localhost:80"}, "ANTHROPIC_BASE_URL is not an http"),
        ("", {"ANTHROPIC_API_KEY": "a\nb"}, "Copy the key again"),
    ],
)
def test_a_bad_profile_or_variable_is_named(home, text, environ, complaint):
    write(home, {"profiles/bad.toml": text})
    with pytest.raises(UsageError, match=complaint):
        find_setup(home, environ, "/opt/bin/claude", None)


@given(st.lists(st.sampled_from([KEY, KEY[:5], "s", "text"])), st.integers(1, 30))
async def test_a_key_is_withheld_however_the_answer_is_cut(parts, size):
    data = "".join(parts).encode()

    async def chunks():
        for start in range(0, len(data), size):
            yield data[start : start + size]

    passed = b"".join([chunk async for chunk in scrubbed(chunks(), [KEY.encode()])])
    assert passed == data.replace(KEY.encode(), b"[key withheld]")


async def test_the_manuals_examples_work(home, folder, monkeypatch):
    [profile], [program] = blocks("docs/wrap.md", "toml"), blocks("docs/wrap.md", "python")
    write(home, {"profiles/mine.toml": profile})
    assert find_setup(home, {"EXAMPLE_API_KEY": KEY}, "my-agent", None).upstreams
    monkeypatch.chdir(folder)
    assert (await execute(program))["result"].outcome == "applied"
    assert (folder / "greeting").read_text() == "hello\n"


@pytest.mark.slow
async def test_a_request_past_the_limit_reaches_no_api(upstream_api, session):
    async with wrapped_shell(session) as shell:
        flood = f'head -c {(256 << 20) + 1} /dev/zero | curl -s -H Expect: -T - "$TOY_URL/chat"'
        assert "over 256 MiB" in await shell.run(flood)
    assert upstream_api.requests == []
