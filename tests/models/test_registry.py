import subprocess
import sys

import pytest

from moorage.core.errors import ModelError, UsageError
from moorage.models import open_model
from moorage.models.hosted.ollama import base_url


@pytest.mark.parametrize(
    ("name", "environ", "expected"),
    [
        (None, {}, "local"),
        (None, {"OPENAI_API_KEY": " "}, "local"),
        (None, {"OPENAI_API_KEY": "k"}, "openai:"),
        (None, {"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k\r\n"}, "anthropic:"),
        (None, {"OPENAI_API_KEY": "k", "MOORAGE_MODEL": "ollama:a:7b"}, "ollama:a:7b"),
        (" OpenAI: Big ", {"OPENAI_BASE_URL": "http://127.0.0.1:1"}, "openai:Big"),
    ],
)
def test_choice(home, name, environ, expected):
    assert open_model(name, home=home, environ=environ).name.startswith(expected)


@pytest.mark.parametrize(
    ("name", "environ", "expected"),
    [
        ("gpt-5", {}, "Unknown model 'gpt-5'.*openai:NAME"),
        ("openai:", {}, "openai:NAME"),
        ("openai:m", {}, "OPENAI_API_KEY is not set"),
        ("anthropic:m", {}, "ANTHROPIC_API_KEY is not set"),
        ("openai:m", {"OPENAI_API_KEY": "a\nb"}, "on one line"),
        ("openai:m", {"OPENAI_BASE_URL": "localhost:80"}, "OPENAI_BASE_URL is not a URL"),
        ("ollama:m", {"OLLAMA_HOST": "host:port"}, "OLLAMA_HOST is not a URL"),
        ("ollama:m", {"OLLAMA_CONTEXT_LENGTH": "8k"}, "not a number"),
        ("ollama:m", {"MOORAGE_MODEL_TIMEOUT": "nan"}, "number of seconds"),
        ("local:what is this", {}, "local:OWNER/NAME"),
        ("local", {"MOORAGE_LOCAL_CONTEXT": "5"}, "from 2048"),
    ],
)
def test_bad_settings_name_their_remedy(home, name, environ, expected):
    with pytest.raises(UsageError, match=expected):
        open_model(name, home=home, environ=environ)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":99", "http://127.0.0.1:99"),
        ("::1", "http://[::1]:11434"),
        ("[::1]:99/a/", "http://[::1]:99/a"),
        ("https://models.example/v1", "https://models.example"),
    ],
)
def test_ollama_host_forms(setting, expected):
    assert base_url(setting) == expected


def test_plugins(home, tmp_path, monkeypatch):
    (tmp_path / "acme_models.py").write_text("def create(model, **_): return model.upper()")
    info = tmp_path / "acme-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    points = "[moorage.models]\nacme = acme_models:create\nbroken = acme_gone:create\n"
    (info / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    assert open_model("acme:big", home=home, environ={}) == "BIG"
    with pytest.raises(ModelError, match="Reinstall"):
        open_model("broken:big", home=home, environ={})


def test_opening_loads_nothing_heavy_and_writes_nothing(home):
    program = """
import pathlib, sys
from moorage.models import open_model
keys = {"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}
for name in ("local", "openai:m", "anthropic:m", "ollama:m"):
    open_model(name, home=pathlib.Path(sys.argv[1]), environ=keys)
print(*{"httpx2", "numpy", "gguf", "xllamacpp", "pydantic"} & set(sys.modules))
"""
    assert not subprocess.check_output([sys.executable, "-c", program, home]).strip()
    assert not list(home.iterdir())
