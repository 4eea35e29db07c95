import base64
import html
import json
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.connectors.declaration import Param, Tool
from moorage.connectors.requests import build
from moorage.connectors.scrubbing import Scrubber
from moorage.core.connector import ConnectorTool
from moorage.core.errors import UsageError
from moorage.runtime.egress.connectors.flags import read_flags

AWKWARD = st.text(st.sampled_from("./\\%2eE?#&=;:@ \r\n{}é\u202e") | st.characters(codec="utf-8"))
SCHEMA = {
    "per_page": {"type": "integer"},
    "draft": {"type": "boolean"},
    "text": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "ids": {"type": "array", "items": {"type": "number"}},
    "output": {},
}


@given(AWKWARD, AWKWARD)
def test_a_value_arrives_whole_or_is_refused(segment, text):
    params = {"p": Param(), "q": Param(place="query"), "b": Param()}
    tool = Tool("/a/{p}/z", "POST", params=params)
    try:
        request = build("https://h.example/api/", {}, tool, {"p": segment, "q": text, "b": text})
    except UsageError:
        assert not segment or "." in unquote(unquote(segment))
        return
    url = urlsplit(request.url)
    assert url.netloc == "h.example"
    assert [unquote(each) for each in url.path.split("/")] == ["", "api", "a", segment, "z"]
    assert parse_qsl(url.query, keep_blank_values=True) == [("q", text)]
    assert json.loads(request.body) == {"b": text} and request.body.decode().isprintable()


@given(
    st.text(st.sampled_from("abcXYZ019/+=&\"'<\\ é~%"), min_size=12, max_size=40),
    st.binary(max_size=5),
)
def test_no_usual_encoding_of_a_secret_survives(tail, before):
    secret, scrubber = f"k{tail}", Scrubber()
    scrubber.add(secret)
    raw, escaped = secret.encode(), json.dumps(secret)[1:-1]
    for form in (
        *(secret, quote(secret), quote_plus(secret), quote(quote(secret)), html.escape(secret)),
        *(escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1], raw.hex()),
    ):
        assert scrubber.text(f"<{form}>") == "<[secret]>"
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        left = scrubber.data(encode(before + raw + b"after")).replace(b"[secret]", b"")
        assert len(left) <= len(encode(before + b"after")) + 5


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--per-page 5 --draft --text 5", {"per_page": 5, "draft": True, "text": "5"}),
        (
            "--draft no --text=- --ids 1 --ids [2,3.5]",
            {"draft": False, "text": "-", "ids": [1, 2, 3.5]},
        ),
        ('--text -o --output {"a":1} -o f', {"text": "-o", "output": {"a": 1}}),
    ],
)
def test_flags_follow_the_schema(words, expected):
    tool = ConnectorTool("t", parameters={"properties": SCHEMA})
    assert read_flags(tool, words.split()).arguments(b"") == expected


@pytest.mark.parametrize("words", ["--text", "--nope 1", "bare", "--text a --text b", "- --text -"])
def test_wrong_flags_are_refused(words):
    with pytest.raises(UsageError):
        read_flags(ConnectorTool("t", parameters={"properties": SCHEMA}), words.split())
