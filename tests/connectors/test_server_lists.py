import json
from pathlib import Path

import pytest

from moorage.connectors.declaration import as_document
from moorage.connectors.server_lists import read_server
from moorage.core.errors import UsageError
from tests.support.command_line import moorage

LIST = """\ufeff{
  // An editor's own file
  "%s": {
    "My Notes": {"command": "notes", "args": ["//x", 1], "env": {"API_KEY": "hunter22", "N": 2},},
    "docs": {"url": "https://docs.example/mcp", "description": "Заметки" /* why */},
    "old": {"type": "sse", "url": "https://old.example/sse"},
    "off": {"command": "x", "disabled": true},
  },
}"""


@pytest.mark.parametrize("key", ["mcpServers", pytest.param("servers", marks=pytest.mark.slow)])
def test_each_server_of_a_list_becomes_a_connector(tmp_path, home, key):
    (tmp_path / "mcp.json").write_text(LIST % key, newline="\r\n")
    done = moorage("connector", "add", tmp_path / "mcp.json")
    assert done.returncode == 1 and "old was not added" in done.stderr
    stored = json.loads((home / "connectors.json").read_text())["connectors"]
    assert list(stored) == ["my-notes", "docs"]
    assert stored["my-notes"]["document"] == {
        "name": "my-notes",
        "mcp_command": ["notes", "//x", "1"],
        "env": {"N": "2"},
        "secrets": ["API_KEY"],
    }
    assert "hunter22" in (home / "vault.json").read_text()
    assert "hunter22" not in done.stdout + done.stderr
    assert "description: Заметки" in moorage("connector", "show", "docs").stdout


URL = "https://a.example/mcp"


def read(entry):
    return read_server("s", entry, Path("/project"), {"MY_TOKEN": "t0ken", "LEVEL": "2"})


@pytest.mark.parametrize(
    ("entry", "members", "secrets"),
    [
        (
            {"url": URL, "headers": {"Authorization": "Bearer ${MY_TOKEN}"}},
            {"mcp_url": URL, "auth": {"type": "bearer", "secret": "MY_TOKEN"}},
            {},
        ),
        (
            {"serverUrl": URL, "headers": {"X-Api-Key": "abc", "X-Level": "${LEVEL}"}},
            {
                "mcp_url": URL,
                "auth": {"type": "api_key", "name": "X-Api-Key", "secret": "S_TOKEN"},
                "headers": {"X-Level": "2"},
            },
            {"S_TOKEN": "abc"},
        ),
        (
            {"httpUrl": f"{URL}?apiKey=abc&v=1"},
            {
                "mcp_url": f"{URL}?v=1",
                "auth": {"type": "api_key", "name": "apiKey", "secret": "S_TOKEN", "in": "query"},
            },
            {"S_TOKEN": "abc"},
        ),
        (
            {
                "command": "x",
                "args": [".", "${workspaceFolder}/a", "${NONE:-b}"],
                "env": {"A": "${input:a}", "B": "${env:MY_TOKEN}", "DB": "pg://u:p@h"},
            },
            {"mcp_command": ["x", "/project", "/project/a", "b"], "secrets": ["A", "B", "DB"]},
            {"B": "t0ken", "DB": "pg://u:p@h"},
        ),
    ],
)
def test_secrets_are_taken_out_and_placeholders_filled(entry, members, secrets):
    server = read(entry)
    assert (as_document(server.declaration), server.secrets) == ({"name": "s", **members}, secrets)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"command": "x", "args": ["--api-key", "abc"]}, "hold a secret"),
        ({"command": "x", "args": ["pg://u:p@h"]}, "hold a secret"),
        ({"command": "x", "args": ["${MY_TOKEN}"]}, "seems to be a secret"),
        ({"command": "${NONE}"}, "has no value"),
        ({"command": ["x"]}, "not valid"),
        ({"url": "http://[::1/mcp"}, "not a valid address"),
        ({}, "neither"),
    ],
)
def test_what_cannot_be_a_declaration_is_explained(entry, words):
    with pytest.raises(UsageError, match=words):
        read(entry)
