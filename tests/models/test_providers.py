"""The adapter over pydantic-ai, with the providers' real SDKs pointed at loopback."""

import json
import struct
import zlib

import pytest

import moorage
from moorage.core.errors import UsageError
from moorage.models import open_model
from tests.support.images import PNG, PNG_BASE64
from tests.support.logs import collect
from tests.support.model_server import Reply, http_error, output_text, sse

pytestmark = pytest.mark.slow

COMMAND = {"command": "touch made"}


def gemini(part):
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10}
    return Reply((sse({"candidates": [candidate], "usageMetadata": usage}),))


def bedrock(stop_reason, *events):
    """In the binary framing of AWS's event streams."""
    usage = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}
    ending = ("messageStop", {"stopReason": stop_reason}), ("metadata", {"usage": usage})
    frames = []
    for kind, payload in (("messageStart", {"role": "assistant"}), *events, *ending):
        pairs = ((b":event-type", kind.encode()), (b":message-type", b"event"))
        head = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in pairs)
        body = json.dumps(payload).encode()
        frame = struct.pack(">II", len(head) + len(body) + 16, len(head))
        frame += struct.pack(">I", zlib.crc32(frame)) + head + body
        frames.append(frame + struct.pack(">I", zlib.crc32(frame)))
    return Reply(tuple(frames), content_type="application/vnd.amazon.eventstream")


def block(index, **delta):
    return "contentBlockDelta", {"contentBlockIndex": index, "delta": delta}


def azure(*items):
    """OpenAI's SDK wants more of a stream than Moorage's own reader does."""
    whole = {"id": "resp_1", "model": "gpt-5", "created_at": 1, "output": [], "object": "response"}
    chunks = [sse({"type": "response.created", "response": whole})]
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        chunks.append(sse({"type": "response.output_item.added", "item": item, **place}))
        for part in item.get("content", ()):
            chunks.append(
                sse({"type": "response.output_text.delta", "delta": part["text"], **place})
            )
        chunks.append(sse({"type": "response.output_item.done", "item": item, **place}))
    return Reply(
        (
            *chunks,
            sse(
                {
                    "type": "response.completed",
                    "response": whole
                    | {"status": "completed", "usage": {"input_tokens": 100, "output_tokens": 10}},
                }
            ),
        )
    )


GEMINI = (
    gemini({"functionCall": {"name": "bash", "args": COMMAND}, "thoughtSignature": "c2VhbGVk"}),
    gemini({"text": "Done."}),
)
SCRIPTS = {
    "gemini:gemini-3.5-flash-lite": GEMINI,
    "vertex:gemini-3.5-flash-lite": GEMINI,
    "azure:gpt-5": (
        azure(
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VhbGVk"},
            {
                "type": "function_call",
                "id": "fc_1",
                "call_id": "a",
                "name": "bash",
                "arguments": json.dumps(COMMAND),
            },
        ),
        azure(output_text("Done.", id="msg_1", role="assistant")),
    ),
    "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0": (
        bedrock(
            "tool_use",
            block(0, reasoningContent={"text": "Hm"}),
            block(0, reasoningContent={"signature": "c2VhbGVk"}),
            (
                "contentBlockStart",
                {"contentBlockIndex": 1, "start": {"toolUse": {"toolUseId": "a", "name": "bash"}}},
            ),
            block(1, toolUse={"input": json.dumps(COMMAND)}),
        ),
        bedrock("end_turn", block(0, text="Done.")),
    ),
}


@pytest.fixture(autouse=True)
def on_loopback(server, monkeypatch, key):
    for name in ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "AWS_ENDPOINT_URL"):
        monkeypatch.setenv(name, server.origin)
    for name in (
        "GOOGLE_API_KEY",
        "AZURE_OPENAI_API_KEY",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
    ):
        monkeypatch.setenv(name, key)
    for name in ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{server.origin}/openai/v1")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "*")


@pytest.mark.parametrize("name", SCRIPTS)
async def test_a_turn_with_an_image_a_retry_and_a_signed_call(server, folder, key, name):
    words = {"message": f"Not with {key}"}
    refusal = Reply((json.dumps(words | {"error": words}),), 400, "application/json")
    server.add(
        http_error(503),
        *SCRIPTS[name],
        refusal,
        refusal,  # Again without the image.
    )
    async with moorage.open(folder, model=name) as workspace:
        session = await workspace.new_session()
        events = await collect(session.run("Go", images=[PNG]))
        assert events[-1].type == "turn.completed", events[-1]
        usage = (await session.info()).usage
        last = (await collect(session.run("Again")))[-1]
        assert last.type == "turn.failed"
    assert (folder / "made").exists() and (usage.input_tokens, usage.output_tokens) == (200, 20)
    assert usage.cost > 0
    assert "c2VhbGVk" in (sent := json.dumps(server.requests[2].body)) and PNG_BASE64[:40] in sent
    assert "Not with [key]" in last.data.message


def test_a_missing_setting_is_named(home, monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT")
    with pytest.raises(UsageError, match="AZURE_OPENAI_ENDPOINT"):
        open_model("azure:gpt-5", home=home, environ={})
