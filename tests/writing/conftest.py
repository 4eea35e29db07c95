import pytest

from moorage.writing.setup import default_checker


@pytest.fixture(scope="session")
def harper():
    return default_checker()
