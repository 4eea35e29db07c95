import os

import pytest

import moorage
from tests.support.web import serving


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch):
    """An empty home, and none of this machine's own mirrors or proxies."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.upper().startswith(
            ("PIP_", "UV_", "NPM_", "PNPM_", "YARN_", "GO", "CARGO_", "XDG_", "GIT_", "MAVEN_")
        ):
            monkeypatch.delenv(name)
    (path := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(path))
    (path / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.org\n")
    return path


@pytest.fixture
def bash(folder):
    """Runs one command in a newly opened workspace, as `exec` does."""

    async def run(script, at=folder, mode=None, **network):
        settings = moorage.Settings(
            sandbox=os.environ.get("MOORAGE_SANDBOX"), network=moorage.Network(**network)
        )
        async with moorage.open(at, settings=settings if network else None) as workspace:
            return await (await workspace.new_session(mode=mode)).bash(script)

    return run


@pytest.fixture
def server(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/page").write_text("served")
    with serving(tmp_path / "site") as running:
        yield running
