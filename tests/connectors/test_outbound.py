"""Names are looked up in a table here, and lead only to our own servers."""

import gzip
import ssl
import subprocess
from base64 import b64decode
from email.utils import formatdate
from urllib.parse import urlsplit

import pytest

from moorage.conformance.harness.connector import service as kit
from moorage.conformance.harness.connector.service import Answer
from moorage.core import addresses
from moorage.core.connector import ConnectorError, NotSentError, RefusedError
from tests.support.connectors import BEARER, SECRET, TOOLS, add


@pytest.fixture
def lookups(monkeypatch):
    names = []

    async def resolve(host, port):
        names.append(host)
        return ["127.0.0.1"]

    monkeypatch.setattr(addresses, "system_resolver", resolve)
    return names


@pytest.fixture
def call(library, service):
    async def calling(tool="echo", arguments=None, **members):
        add({"base_url": service.url, "tools": TOOLS} | members)
        return await (await library.open("svc")).call(tool, arguments or {})

    return calling


async def test_a_public_name_at_a_private_address_is_refused(library, service, lookups):
    url = f"https://api.test:{urlsplit(service.url).port}"
    oauth = BEARER | {"type": "oauth2_client_credentials", "token_url": url, "client_id": "c"}
    for declaration in (
        {"base_url": url, "tools": TOOLS},
        {"base_url": url, "tools": TOOLS, "auth": oauth},
        {"mcp_url": url},
    ):
        add(declaration, allow_private=False)
        with pytest.raises(RefusedError, match=r"private address 127\.0\.0\.1"):
            await (await library.open("svc")).call("echo", {})
    assert service.seen == []


async def test_tls_goes_to_the_checked_address_and_checks_the_name(
    call, lookups, tmp_path, monkeypatch
):
    pem = tmp_path / "both.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    name = ["-addext", "subjectAltName=DNS:api.test", "-keyout", pem, "-out", pem]
    subprocess.run([*make.split(), *name], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    start = kit.asyncio.start_server
    monkeypatch.setattr(kit.asyncio, "start_server", lambda *given: start(*given, ssl=context))
    async with kit.Service().running() as secure:
        port = urlsplit(secure.url).port
        assert (await call(base_url=f"https://api.test:{port}")).ok
        with pytest.raises(NotSentError, match="certificate"):
            await call(base_url=f"https://other.test:{port}", limits={"retries": 0})
    assert [request.headers["host"] for request in secure.seen] == [f"api.test:{port}"]
    assert lookups == ["api.test", "other.test"]


async def test_a_long_retry_after_is_reported_and_not_waited_for(call, service):
    for when in ("3600", formatdate(2**32, usegmt=True)):
        service.in_turn("/echo", Answer(status=503, headers={"retry-after": when}), Answer())
        assert "asks you to wait" in (await call()).problem


async def test_a_read_outlives_a_broken_connection_and_a_write_does_not(call, service):
    service.in_turn("/notes", None, Answer(), None, Answer())
    assert (await call("list_notes")).ok
    with pytest.raises(ConnectorError) as raised:
        await call("add_note", {"text": "x"})
    assert not isinstance(raised.value, NotSentError) and len(service.seen) == 3


async def test_a_compressed_flood_and_a_redirect_loop_are_cut_off(call, service):
    service.in_turn(
        "/echo", Answer(gzip.compress(bytes(10**6)), headers={"content-encoding": "gzip"})
    )
    with pytest.raises(ConnectorError, match="over 5"):
        await call(limits={"reply_bytes": 5000})
    service.in_turn("/echo", Answer(status=302, headers={"location": "/echo"}))
    with pytest.raises(ConnectorError, match="redirected"):
        await call()


async def test_a_rotated_token_is_kept_and_a_refused_grant_is_explained(call, service, home):
    auth = {"type": "oauth2_refresh_token", "token_url": f"{service.url}/t", "client_id": "a b"}
    auth |= {"secret": "KEY", "client_secret": "OTHER"}
    granted = Answer({"access_token": "one", "refresh_token": "rotated"})
    service.in_turn("/t", granted, Answer({"error": "invalid_grant"}, 400))
    await call(auth=auth)
    assert service.seen[0].headers["authorization"].startswith("Basic YStiOn")
    assert '"rotated"' in (home / "vault.json").read_text()
    with pytest.raises(RefusedError, match="invalid_grant"):
        await call(auth=auth)


async def test_a_secret_can_be_the_user_of_basic_auth(call, service):
    await call(auth=BEARER | {"type": "basic"})
    assert b64decode(service.seen[0].headers["authorization"][6:]).decode() == f"{SECRET}:"


async def test_a_variable_is_bound_to_the_first_origin_that_names_it(library, service, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    usual = {"auth": BEARER, "tools": TOOLS}
    async with kit.Service().running() as other:
        add(usual | {"base_url": service.url}, secret=None)
        add(usual | {"base_url": other.url, "name": "other"}, secret=None)
        assert (await (await library.open("svc")).call("echo", {})).ok
        with pytest.raises(RefusedError, match="KEY is not set for"):
            await (await library.open("other")).call("echo", {})
    assert other.seen == []
