import json
from contextlib import suppress

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.connectors import budget
from moorage.connectors.declaration import as_document
from moorage.connectors.documents import Document, parse_document, read_document
from moorage.connectors.openapi import OpenApi
from moorage.connectors.reading import read_declaration
from moorage.connectors.schema import declaration_schema
from moorage.connectors.shipped import shipped
from moorage.core.errors import UsageError

YAML = """\
name: tracker
base_url: https://tracker.example/api
auth: {type: bearer, secret: TRACKER_TOKEN}
tools:
  get_issue:
    method: GET
    path: /issues/{id}
    params:
      id: {type: string, in: path, required: true}
      on: {enum: [no, 2020-01-01, 1:30]}
"""
TOML = """\
name = "tracker"
base_url = "https://tracker.example/api"
auth = {type = "bearer", secret = "TRACKER_TOKEN"}
[tools.get_issue]
path = "/issues/{id}"
params.id = {in = "path", required = true}
params.on.enum = ["no", "2020-01-01", "1:30"]
"""
VALID = jsonschema_rs.validator_for(declaration_schema())
PETS = {
    "openapi": "3.1.0",
    "info": {"title": "Pet Store"},
    "servers": [{"url": "https://{zone}.example/v1", "variables": {"zone": {"default": "eu"}}}],
    "security": [{"key": []}],
    "components": {
        "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}},
        "schemas": {
            "Named": {"properties": {"name": {"type": "string"}}, "required": ["name"]},
            "Pet": {
                "allOf": [{"$ref": "#/components/schemas/Named"}],
                "properties": {
                    "id": {"type": ["integer", "null"]},
                    "born": {"readOnly": True},
                    "mother": {"$ref": "#/components/schemas/Pet"},
                },
            },
        },
    },
    "paths": {
        "/pets/{id}": {
            "parameters": [{"name": "id", "in": "path", "schema": {"type": "integer"}}],
            "get": {"parameters": [{"name": "page[size]", "in": "query"}], "tags": ["read"]},
            "put": {
                "operationId": "replacePet",
                "requestBody": {
                    "content": {
                        "application/json": {"schema": {"$ref": "#/components/schemas/Pet"}}
                    }
                },
            },
            "post": {"requestBody": {"content": {"image/png": {}}}},
            "delete": {"parameters": [{"$ref": "other.yaml#/x"}]},
        }
    },
}


def load(text, name="c.yaml", encoding="utf-8"):
    return read_declaration(parse_document(name, text.encode(encoding)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_every_format_loads_the_same_however_it_was_saved(encoding, ending):
    clean = load(YAML)
    for name, text in (
        ("c.yml", YAML),
        ("C.TOML", TOML),
        ("c.json", json.dumps(as_document(clean), indent="\t")),
    ):
        assert load(text.replace("\n", ending), name, encoding) == clean


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("base_url", "Base-URL"),
        ("base_url", "baseUrl"),
        ("GET", "get"),
        ("type: bearer", "Type: Bearer"),
        ("true", "Yes"),
        ("https://tracker.example/api", "' HTTPS://tracker.example/api '"),
        ("name: tracker", "---\nname: Tracker\ndescription:\nverify:"),
    ],
)
def test_ordinary_respellings_load_the_same(old, new):
    assert load(YAML.replace(old, new)) == load(YAML)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("method", "metod", "line 6, at tools.get_issue.metod: .* Did you mean method"),
        ("string", "str", "line 9, at tools.get_issue.params.id.type: .* Choose from array"),
        ("{id}", "{key}", "line 9, at tools.get_issue.params.id: .* Put {id} in the path"),
        ("bearer", "digest", "line 3, at auth.type: digest is not known"),
        ("TRACKER_TOKEN", "abc-123", "line 3, at auth.secret: (?!.*abc-123).*not a value"),
        ("    method", "\tmethod", r"not valid YAML: .*\(line 6, column 1\)"),
        ("tools:", "name: b\ntools:", r"twice.*\(line 4"),
        ("tools:", "limits: {timeout: .nan}\ntools:", "limits.timeout: .* above 0"),
        ("tracker\n", "!!python/object/apply:os.getpid []\n", "not valid YAML"),
        ("tracker\n", "[" * 100_000, "nest"),
        ("tracker\n", "&a [*a]\n", "nested too deeply"),
    ],
    ids=range(11),
)
def test_a_fault_is_named_with_its_file_place_and_remedy(old, new, words):
    with pytest.raises(UsageError, match=rf"^c\.yaml.*{words}"):
        load(YAML.replace(old, new))


@pytest.mark.parametrize("name", shipped())
def test_a_shipped_declaration_is_valid_as_written(name):
    document = read_document(shipped()[name])
    VALID.validate(document.value)
    assert read_declaration(document).name == name


def test_openapi_operations_are_chosen_and_what_cannot_be_imported_is_named():
    api = OpenApi(Document("pets", PETS))
    for pattern in ("replacePet", "put /pets/*"):
        assert [each.tool for each in api.operations([pattern])] == ["replace_pet"]
    assert [each.tool for each in api.operations(["tag:read"])] == ["get_pets_id"]
    read = read_declaration(Document("", api.declaration(api.operations(), None, None)))
    assert (read.name, read.base_url, read.auth.name) == (
        "pet_store",
        "https://eu.example/v1",
        "X-Key",
    )
    assert read.tools["get_pets_id"].params["page_size"].name == "page[size]"
    params = read.tools["replace_pet"].params
    assert {key: (each.type, each.place, each.required) for key, each in params.items()} == {
        "id": ("integer", "path", False),
        "name": ("string", "body", True),
        "body_id": ("integer", "body", False),
        "mother": ("object", "body", False),
    }
    assert "image/png" in api.notes[0] and "other.yaml" in api.notes[1]


@st.composite
def damaged(draw, value):
    if not (isinstance(value, dict | list) and value and draw(st.integers(0, 7))):
        return draw(st.sampled_from([None, True, -1, 1.5, "", "{", "x y", [], [[]], {}, {"a": 1}]))
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = draw(damaged(value[key]))
    return copy


@settings(max_examples=200)
@given(damaged(parse_document("c.yaml", YAML.encode()).value), damaged(PETS))
def test_damage_gives_a_valid_declaration_or_a_clear_error(declaration, openapi):
    with suppress(UsageError):
        VALID.validate(as_document(read_declaration(Document("c", declaration))))
    with suppress(UsageError):
        api = OpenApi(Document("pets", openapi))
        api.declaration(api.operations(), None, None)


def test_yaml_merges_hold_in_any_order():
    text = "a: &a {x: 1, y: 1}\nb: {c: &c {<<: *a, x: 2}}\nd: {<<: [*c, *a], z: !!str 3}"
    assert parse_document("c.yaml", text.encode()).value["d"] == {"x": 2, "y": 1, "z": "3"}


@pytest.mark.parametrize("text", ["!!int []", '!!float ""', '!!map ""', "!!set {a}"])
def test_a_tag_that_does_not_fit_is_passed_over(text):
    assert load(f"{{name: a, entry_point: b, options: {{c: {text}}}}}").options.keys() == {"c"}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("c.yaml", "{<<: {[a]: 1}}", "not text"),
        ("c.yaml", "&a {<<: *a}", "nested too deeply"),
        ("c.yaml", "[" * 101 + "]" * 101, "nested too deeply"),
        ("c.yaml", f"[&a {'x' * 100_000}, {'*a,' * 640}]", "expands to over 64 MB"),
        (
            "c.yaml",
            "[&a [1, 1, 1, 1, 1], &b [*a, *a, *a, *a], " + "*b," * 100 + "]",
            "2,000 values",
        ),
        ("c.toml", "name = 0x" + "f" * 5000, "number is too large"),
        ("c.toml", "a." * 100 + "a = 1", "over 100 parts"),
    ],
    ids=range(7),
)
def test_a_document_past_a_limit_is_refused(name, text, words, monkeypatch):
    monkeypatch.setattr(budget, "_MOST_VALUES", 2000)
    with pytest.raises(UsageError, match=words):
        load(text, name)


def imported(**members):
    api = OpenApi(Document("api", PETS | members))
    return read_declaration(Document("", api.declaration(api.operations(), None, None)))


def test_openapi_parts_are_all_folded_in_and_each_only_once():
    itself = {"$ref": "#/x/0"}
    parts = [{"properties": {f"p{n}": {}}} for n in range(11)]
    post = {"requestBody": {"content": {"application/json": {"schema": itself}}}}
    read = imported(x=[{"allOf": [itself] * 30 + parts}], paths={"/a": {"post": post}})
    assert len(read.tools["post_a"].params) == 11


def test_openapi_with_a_broken_token_address():
    scheme = {"flows": {"clientCredentials": {"tokenUrl": "http://["}}}
    with pytest.raises(UsageError, match="token_url"):
        imported(components={"securitySchemes": {"key": scheme}})


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_file_in_another_encoding_is_named(encoding):
    with pytest.raises(UsageError, match=r"c\.yml: it is not UTF-8.*Save it as UTF-8"):
        load(f"# Caf\u00e9\n{YAML}", "c.yml", encoding)
