import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A private MOORAGE_HOME, and none of the developer's own keys or choices."""
    for name in list(os.environ):
        is_ours = name.startswith(("MOORAGE_", "OPENAI_", "ANTHROPIC_", "OLLAMA_"))
        if is_ours and name != "MOORAGE_UPSTREAM":
            monkeypatch.delenv(name)
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("MOORAGE_HOME", str(path))
    monkeypatch.setenv("MOORAGE_VAULT", "file")
    return path


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "folder"
    path.mkdir()
    return path


@pytest.fixture(params=["overlay", "mirror"])
def sandbox(request, monkeypatch, home):
    """Ask for it before `workspace`, to run a test on each provider."""
    monkeypatch.setenv("MOORAGE_SANDBOX", request.param)
    return request.param


@pytest.fixture(scope="session")
def upstream():
    """The protocol makers' schemas and vectors, which this project does not ship."""
    if "MOORAGE_UPSTREAM" not in os.environ:
        pytest.skip("MOORAGE_UPSTREAM does not name the makers' files")
    return Path(os.environ["MOORAGE_UPSTREAM"])


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    from scripts.cluster_servers import Postgres

    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def storage(tmp_path_factory):
    from scripts.cluster_servers import SeaweedFS

    with SeaweedFS(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture
def cluster(postgres, storage, home, monkeypatch):
    """The variables of a new cluster, which this process is set to use too."""
    from tests.support.cluster import cluster_environ

    variables = cluster_environ(postgres, storage)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables
