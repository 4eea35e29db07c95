"""OAuth from end to end, against the MCP SDK's own authorization server on loopback."""

import asyncio
import os
import re
import secrets
import socket
import tarfile
import time
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp.server.auth import provider as oauth
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken

import moorage
from moorage.core.connector import RefusedError
from moorage.gateways.listener import Address, listening
from tests.support import mcp_server
from tests.support.command_line import MOORAGE
from tests.support.command_line import moorage as run
from tests.support.connectors import add


class Accounts:
    """Consents at once, and rotates refresh tokens."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.resources = [], []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex(16)
        given = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = oauth.AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 60, client_id=client.client_id, **given
        )
        self.resources.append(params.resource)
        return oauth.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, grant, scopes=()):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        owner = {"client_id": client.client_id, "scopes": [], "resource": grant.resource}
        self.access[access] = oauth.AccessToken(token=access, **owner)
        self.refresh = {refresh: oauth.RefreshToken(token=refresh, **owner)}
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access, self.refresh = {}, {}


@asynccontextmanager
async def protected(accounts):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    origin = f"http://127.0.0.1:{port}"
    settings = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        validate_token_resource=True,
        client_registration_options=ClientRegistrationOptions(enabled=True),
        revocation_options=RevocationOptions(enabled=True),
    )
    server = mcp_server.build([], auth_server_provider=accounts, auth=settings)
    app = server.streamable_http_app()
    async with server.session_manager.run(), listening(app, Address(port=port)):
        yield f"{origin}/mcp"


async def browse(url):
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        (await browser.get(url)).raise_for_status()


@pytest.mark.slow
async def test_signing_in_refreshing_and_out_with_no_token_let_out(folder, home, tmp_path):
    async with protected(accounts := Accounts()) as url, moorage.open(folder) as workspace:
        add({"mcp_url": url}, trust_read_only=True)
        await workspace.connectors.attach("svc")
        session, call = await workspace.new_session(), "connector svc echo && env"
        assert "moorage connector login svc" in (await session.bash(call)).stderr
        login = await asyncio.create_subprocess_exec(
            *MOORAGE, "connector", "login", "svc", "--no-browser", stderr=asyncio.subprocess.PIPE
        )
        await browse(re.search(r"http://\S+", (await login.stderr.readline()).decode())[0])
        assert (await login.wait(), accounts.resources) == (0, [url])
        for tokens in (2, 4):
            result = await session.bash(call)
            assert "Bearer [secret]" in result.stdout and len(accounts.issued) == tokens
            accounts.access.clear()
        done = await asyncio.to_thread(run, "export", "-C", folder, tmp_path / "export")
        assert done.returncode == 0, done.stderr
        files = [path for path in home.rglob("*") if path.is_file() and os.access(path, os.R_OK)]
        holding = [
            x.name for x in files if any(t.encode() in x.read_bytes() for t in accounts.issued)
        ]
        assert holding == ["vault.json"]
        with tarfile.open(tmp_path / "export") as archive:
            exported = b"".join(archive.extractfile(x).read() for x in archive if x.isfile())
        assert not any(token.encode() in exported for token in accounts.issued)
        assert "Signed out" in (await asyncio.to_thread(run, "connector", "logout", "svc")).stdout
        assert not accounts.refresh and accounts.issued[-1] not in (home / "vault.json").read_text()
        assert "moorage connector login svc" in (await session.bash(call)).stderr


async def test_a_sign_in_that_the_server_has_ended_says_how_to_renew_it(library):
    async with protected(accounts := Accounts()) as url:
        registry = add({"mcp_url": url}, trust_read_only=True)
        await library.sign_in("svc").log_in(browse)
        connector = await library.open("svc")
        assert (await connector.call("list_notes", {})).ok
        await accounts.revoke_token(None)
        with pytest.raises(RefusedError, match="connector login svc"):
            await connector.call("list_notes", {})
        await library.aclose()
    registry.remove("svc")
    assert not registry.has_sign_in("svc")


async def test_a_sign_in_does_not_reach_a_private_address_unless_allowed(library, home):
    async with protected(accounts := Accounts()) as url:
        add({"mcp_url": url})
        stored = home / "connectors.json"
        stored.write_text(
            stored.read_text().replace('"allow_private":true', '"allow_private":false')
        )
        with pytest.raises(RefusedError, match="not https"):
            await library.sign_in("svc").log_in(browse)
    assert not accounts.clients
