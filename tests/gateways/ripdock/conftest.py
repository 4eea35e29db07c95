import pytest

from tests.support.ripdock import Harbour


@pytest.fixture
async def harbour(home, folder, tmp_path):
    harbour = Harbour(home, folder, tmp_path)
    await harbour.start()
    yield harbour
    await harbour.close()
