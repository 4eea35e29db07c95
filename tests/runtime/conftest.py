import pytest

import moorage


@pytest.fixture
async def workspace(folder):
    async with moorage.open(folder) as opened:
        yield opened


@pytest.fixture
async def session(workspace):
    return await workspace.new_session()


@pytest.fixture
async def trusted(workspace):
    return await workspace.new_session(mode="trust")


@pytest.fixture(params=["overlay", "mirror"])
def sandbox(request, monkeypatch, home):
    """Ask for it before `workspace`, to run a test on each provider."""
    monkeypatch.setenv("MOORAGE_SANDBOX", request.param)
    return request.param
