import pytest

from moorage.sandbox.mirror import MirrorProvider
from moorage.sandbox.overlay import OverlayProvider
from tests.support.sandbox import Driver

PROVIDERS = [OverlayProvider, MirrorProvider]


@pytest.fixture(params=PROVIDERS, ids=lambda provider: provider.name)
def make_provider(request):
    return request.param


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    path = tmp_path / "user"
    path.mkdir()
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
    (path / ".gitconfig").write_text('[user]\nname = "Ada \\"L\\" King"\nemail = ada@example.org\n')
    return path


@pytest.fixture
def scratch(home):
    return home / "scratch"


@pytest.fixture
async def box(make_provider, folder, scratch, user_home):
    driver = Driver(make_provider(), folder, scratch)
    yield driver
    await driver.provider.destroy()
