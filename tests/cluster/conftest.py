import pytest

from tests.support.cluster import Fleet
from tests.support.model_server import ModelServer


@pytest.fixture
def model():
    with ModelServer() as scripted:
        yield scripted


@pytest.fixture
def fleet(cluster, model, tmp_path):
    with Fleet(tmp_path, cluster | model.environ) as running:
        yield running
