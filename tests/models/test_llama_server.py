"""A whole turn against a real llama-server, over each API that it serves."""

import asyncio
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import httpx2
import pytest

import moorage
from moorage.core.progress import ignore_progress
from moorage.models.local.cache import fetch
from moorage.models.local.source import Repository
from tests.support.logs import collect, of_type

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SETTINGS = moorage.Settings(limits=moorage.Limits(steps=2))
# The model's own chat template has no tools, and it is too small to follow instructions. So this
# one shows it the exchange twice, in place of the system prompt.
EXAMPLE = """\
<|im_start|>user
Make a file<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "bash", "arguments": {"command": "touch made"}}
</tool_call><|im_end|>
<|im_start|>tool
exit code 0
Applied: created made<|im_end|>
<|im_start|>assistant
Done.<|im_end|>
"""
TEMPLATE = (
    "{% if tools %}<|im_start|>system\nTools: {{ tools[0].function.name }}<|im_end|>\n{% endif %}"
    + EXAMPLE * 2
    + """\
{% for m in messages if m.role != 'system' %}<|im_start|>{{ m.role }}
{{ m.content or '' }}{% for c in m.tool_calls or [] %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
)


@pytest.fixture(scope="module")
def llama_server(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is needed")
    repository = Repository("HuggingFaceTB/SmolLM2-135M-Instruct")
    models = tmp_path_factory.mktemp("models")
    weights = asyncio.run(fetch(repository, models, os.environ, ignore_progress))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "-c",
        "2048",
        "-t",
        "1",
        "-np",
        "1",
        "-n",
        "60",
        "--temp",
        "0",
    ]
    command = ["llama-server", "-m", weights, *options, "--jinja", "--chat-template", TEMPLATE]
    environ = {"HOME": str(models), "PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1"}
    with (
        subprocess.Popen(command, env=environ, stderr=subprocess.DEVNULL) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx2.TransportError):
                    if client.get("/health").is_success:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic"])
async def test_a_turn_with_a_tool_call(llama_server, folder, monkeypatch, api):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{llama_server}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", llama_server)
    async with moorage.open(folder, model=f"{api}:m", settings=SETTINGS) as workspace:
        events = await collect((await workspace.new_session()).run("Make a file"))
    assert events[-1].type == "turn.completed", of_type(events, "text.delta")
    call, answer = of_type(events, "text.completed")
    assert call.calls and answer.text and (folder / "made").exists()
    assert of_type(events, "usage.reported")[-1].total.output_tokens > 0
