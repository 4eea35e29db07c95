import pytest

from moorage.core.schemas import SchemaSet, compile_schema

DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("^a$", "a", "a\n"),
        ("^(a+)+$", "aa", "a" * 99 + "!"),
        (r"\p{L}", "1я", "1"),
        ("^(?!x)", "y", "x"),
    ],
)
def test_patterns_are_read_as_json_schema_means_them(pattern, good, bad):
    others = {"file:///text": DIALECT | {"pattern": pattern}}
    others["file:///list"] = DIALECT | {"items": {"$ref": "text"}}
    validator = SchemaSet(others).compile("file:///list")
    assert validator.is_valid([good]) and not validator.is_valid([bad])


def test_formats_are_checked_on_request():
    schema = {"format": "date-time"}
    assert compile_schema(schema).is_valid("soon")
    assert not compile_schema(schema, check_formats=True).is_valid("soon")


@pytest.mark.parametrize(
    "schema",
    [{"type": "word"}, {"items": {"$ref": "https://a.test/x"}}, {"$ref": "#/no"}, {"pattern": "("}],
)
def test_an_unsound_schema_is_refused_before_any_value_reaches_it(schema):
    with pytest.raises(ValueError):
        compile_schema(schema)
