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
