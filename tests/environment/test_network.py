"""Programs that know nothing of proxies, the host's own servers, and a company's proxy."""

import os
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import moorage
from moorage.core.hosts import Host
from moorage.runtime.egress.upstream import _is_exempt
from moorage.sandbox.resolver import answer
from tests.support.command_line import moorage as run
from tests.support.network import company_proxy, free_port, resolve_names
from tests.support.sandbox import write

PLAIN = "curl -fsS --noproxy '*'"
JAVA = """class Get { public static void main(String[] a) throws Exception {
    new java.net.URL(a[0]).openStream().transferTo(System.out); } }"""


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    return resolve_names(monkeypatch, public=["files.test"], private=["inner.test"])


@pytest.mark.parametrize(
    "client",
    [
        PLAIN,
        """node -e 'fetch(process.argv[1]).then(r => r.text()).then(t => fs.writeSync(1, t))'""",
        pytest.param("java Get.java", marks=pytest.mark.slow),
    ],
)
async def test_any_program_reaches_an_allowed_host(bash, folder, server, client):
    if not shutil.which(client.split()[0]):
        pytest.skip("it is not installed")
    write(folder, {"Get.java": JAVA})
    host = f"files.test:{server.server_port}"
    result = await bash(f"{client} http://{host}/page", allow=(host,))
    assert (result.stdout, result.notes) == ("served", ()), result.stderr


async def test_a_new_host_is_asked_about_and_not_looked_up(folder, server, lookups):
    script = f"getent hosts other.test >&2 && {PLAIN} files.test:{server.server_port}/page"
    async with moorage.open(folder) as workspace:
        session = await workspace.new_session()
        assert ((await session.bash(script)).exit_code, lookups, server.seen) == (7, [], [])
        assert (await workspace.approval()).subject == f"files.test:{server.server_port}"
        await workspace.approve()
        assert (await session.bash(script)).stdout == "served"


async def test_a_plain_connection_waits_for_a_live_answer(folder, server):
    async with moorage.open(folder) as workspace:
        with workspace.attended():
            session = await workspace.new_session()
            turn = await session.start_bash(f"{PLAIN} files.test:{server.server_port}/page")
            async for event in turn.events():
                if event.type == "approval.requested":
                    await workspace.decide(event.data.id, approved=True)
        assert (await turn.result()).stdout == "served"


async def test_a_private_name_is_refused_to_plain_connections_too(bash, server):
    result = await bash(f"{PLAIN} inner.test:{server.server_port}/page", mode="trust")
    assert (result.exit_code, server.seen) == (7, [])
    assert "network.private" in result.notes[0]


async def test_the_hosts_server_and_the_sandboxs_own_both_work(sandbox, bash, folder, server):
    theirs, ours = server.server_port, free_port()
    write(folder, {"page": "own"})
    refused = await bash(f": 3<> /dev/tcp/127.0.0.1/{theirs}; curl -s localhost:{ours}")
    assert (len(refused.notes), server.seen) == (1, [])
    assert f'"localhost:{theirs}" to network.allow' in refused.notes[0]
    script = (
        f"{sys.base_prefix}/bin/python3 -m http.server -b 127.0.0.1 {ours} & "
        f"until curl -s localhost:{ours}/page; do sleep .05; done; "
        f"curl -s localhost:{theirs}/page; {PLAIN} 127.0.0.1:{theirs}/page; kill $!; wait"
    )
    result = await bash(script, allow=(f"localhost:{theirs}",))
    assert (result.stdout, result.notes) == ("ownservedserved", ())


async def test_an_allowed_port_with_no_server_is_refused(sandbox, bash):
    result = await bash(
        f": 3<> /dev/tcp/127.0.0.1/{(port := free_port())}", allow=(f"localhost:{port}",)
    )
    assert (result.exit_code, "could not be reached" in result.notes[0]) == (1, True)


@pytest.mark.slow
async def test_psql_reaches_the_hosts_database(bash, postgres):
    script = f"psql {postgres.url()} -Atc 'select 6 * 7'"
    assert (await bash(script)).exit_code == 2
    assert (await bash(script, allow=(f"localhost:{postgres.ports[0]}",))).stdout == "42\n"


async def test_large_transfers_arrive_whole_both_ways(bash, folder, server):
    (folder / "sent").write_bytes(os.urandom(6_000_000))
    host = f"files.test:{server.server_port}"
    post = f"--data-binary @sent {host} | cmp - sent && echo same"
    script = f"{PLAIN} {post}; curl -s {post}; curl -s --proxytunnel {post}"
    assert (await bash(script, allow=(host,))).stdout == "same\n" * 3


async def test_connections_go_through_the_users_proxy(bash, server, monkeypatch):
    direct = f"files.test:{server.server_port}"
    async with company_proxy(server.server_port, "pa/ss") as (port, seen):
        for name in ("HTTPS_PROXY", "http_proxy"):
            monkeypatch.setenv(name, f"http://me:pa%2Fss@127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", "localhost, .files.test")
        script = (
            f"curl -s far.test/page; curl -s --proxytunnel far.test/page; {PLAIN} far.test/page; "
            f"curl -s {direct}/page; curl -fs inner.test/page; env | grep -c 'pa%2Fss'"
        )
        result = await bash(script, allow=("far.test", "inner.test", direct))
        assert result.stdout == "served" * 4 + "0\n"
        assert seen == ["GET http://far.test/page", "CONNECT far.test:80", "CONNECT far.test:80"]
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:wrong@127.0.0.1:{port}")
        (note,) = (await bash("curl https://far.test", allow=("far.test",))).notes
        assert "answered 407" in note and "wrong" not in note


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_exempt"),
    [
        ("a.corp.test", "corp.test", True),
        ("a.corp.test", "x, *.CORP.test", True),
        ("notcorp.test", "corp.test", False),
        ("corp.test", "corp.test:8443", False),
        ("corp.test", "corp.test:443", True),
        ("10.1.2.3", "10.0.0.0/8", True),
        ("anything.test", "*", True),
        ("anything.test", "", False),
    ],
)
def test_no_proxy(host, no_proxy, is_exempt):
    assert _is_exempt(Host(host, 443), no_proxy) == is_exempt


@given(st.binary(max_size=40), st.binary(max_size=12))
def test_the_resolver_answers_a_question_or_nothing(name, rest):
    query = b"id\1\0\0\1" + bytes(6) + name + rest
    reply = answer(query, lambda _: "198.18.0.1")
    assert reply is None or (reply[:2], reply[2] & 0x80) == (b"id", 0x80)


@pytest.mark.parametrize(
    ("name", "address"),
    [
        ("A.test", "198.18.0.1"),
        ("app.localhost", "127.0.0.1"),
        ("a.invalid", ""),
        ("$(hostname)", "127."),
    ],
)
async def test_what_names_resolve_to(bash, name, address):
    found = (await bash(f"getent ahostsv4 {name}")).stdout
    assert found.startswith(address) and bool(found) == bool(address)


def test_a_wrapped_program_has_the_same_setup(folder, home, server):
    host = f"localhost:{server.server_port}"
    (home / "settings.toml").write_text(f'[network]\nallow = ["{host}"]')
    script = f"git config user.name; echo $GIVEN; {PLAIN} {host}/page"
    done = run("wrap", "-C", folder, "--env", "GIVEN=1", "--", "bash", "-c", script)
    assert done.stdout == "Test\n1\nserved"
