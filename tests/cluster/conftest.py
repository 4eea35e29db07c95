import pytest

from scripts.cluster_servers import Postgres, SeaweedFS
from tests.support.cluster import Fleet, cluster_environ
from tests.support.model_server import ModelServer


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def storage(tmp_path_factory):
    with SeaweedFS(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture
def environ(postgres, storage, home, monkeypatch):
    """A new cluster, which this process is set to use too."""
    variables = cluster_environ(postgres, storage)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


@pytest.fixture
def model():
    with ModelServer() as scripted:
        yield scripted


@pytest.fixture
def fleet(environ, model, tmp_path):
    with Fleet(tmp_path, environ | model.environ) as running:
        yield running
