"""Downloading and converting, against a hub of our own on loopback."""

import asyncio
import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import gguf
import numpy as np
import pytest

from moorage.core.errors import ModelError
from moorage.models.local import hub as hub_module
from moorage.models.local.cache import choose_gguf, fetch
from moorage.models.local.hub import HubFile
from moorage.models.local.source import Repository, parse_source

WEIGHTS = b"GGUF" + bytes(range(256)) * 1000
HALF = len(WEIGHTS) // 2


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        if "/acme/tiny/" not in self.path:
            return self.send_error(401)
        if self.path.startswith("/api/"):
            listing = [
                {"path": name, "size": len(data), "lfs": {"oid": hashlib.sha256(data).hexdigest()}}
                for name, data in hub.files.items()
            ]
            return self.send(200, json.dumps(listing).encode())
        name = self.path.partition("/resolve/main/")[2]
        fault = hub.faults.pop(0) if hub.faults else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        hub.downloads.append((name, start))
        start = 0 if fault == "no-range" else start
        data = hub.files[name][start:]
        self.send(206 if start else 200, data[::-1] if fault == "damage" else data, fault)
        return None

    def send(self, status, data, fault=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[:HALF] if fault in ("cut", "hang") else data)
        if fault == "hang":
            self.server.closing.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(home, monkeypatch):
    monkeypatch.setattr(hub_module, "RETRY_DELAY", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.files = {"tiny-Q4_K_M.gguf": WEIGHTS}
        server.faults, server.downloads, server.progress = [], [], []
        server.closing = threading.Event()
        environ = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        server.fetch = lambda name="acme/tiny", **more: fetch(
            Repository(name), home / "models", environ | more, server.progress.append
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


async def test_a_model_is_announced_and_downloaded_once(hub):
    first, second = await asyncio.gather(hub.fetch(), hub.fetch())
    assert first == second == await hub.fetch(HF_HUB_OFFLINE="1")
    assert first.read_bytes() == WEIGHTS
    assert len(hub.downloads) == 1
    assert any("256.0 kB" in report.label for report in hub.progress)
    assert hub.progress[-1].done == hub.progress[-1].total == len(WEIGHTS)


@pytest.mark.parametrize("faults", [["cut"], ["cut", "no-range"]])
async def test_a_lost_connection_is_continued(hub, faults):
    hub.faults = list(faults)
    assert (await hub.fetch()).read_bytes() == WEIGHTS
    assert [start for _, start in hub.downloads] == [0, HALF]


async def test_a_cancelled_download_is_continued(hub, home):
    hub.faults = ["hang"]
    task = asyncio.create_task(hub.fetch())
    while not task.done() and not any(report.done for report in hub.progress):
        await asyncio.sleep(0.005)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not list(home.rglob("*.gguf"))
    assert (await hub.fetch()).read_bytes() == WEIGHTS
    assert hub.downloads[1][1] > 0


async def test_a_damaged_download_is_not_kept(hub):
    hub.faults = ["damage"]
    with pytest.raises(ModelError, match="damaged"):
        await hub.fetch()
    assert (await hub.fetch()).read_bytes() == WEIGHTS


async def test_too_little_space_is_refused_before_downloading(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(ModelError, match=r"needs 256\.0 kB.*1\.0 kB free"):
        await hub.fetch()
    assert not hub.downloads


async def test_a_disk_that_fills_up(hub, monkeypatch):
    async def download(*_):
        with open("/dev/full", "wb", buffering=0) as full:
            full.write(b"x")

    monkeypatch.setattr(hub_module.Hub, "download", download)
    with pytest.raises(ModelError, match=r"is full.*Free some space"):
        await hub.fetch()


async def test_an_unknown_repository(hub):
    with pytest.raises(ModelError, match=r"no acme/other.*HF_TOKEN"):
        await hub.fetch("acme/other")


def llama_repository(query, **changes):
    """A one-tensor model with two heads of four rows. `query` must be exact in bfloat16."""
    data = (query.view(np.uint32) >> 16).astype("<u2").tobytes()
    entry = {"dtype": "BF16", "shape": query.shape, "data_offsets": [0, len(data)]}
    header = json.dumps({"model.layers.0.self_attn.q_proj.weight": entry}).encode()
    sizes = {"hidden_size": 32, "intermediate_size": 32, "head_dim": 4, "vocab_size": 4}
    counts = {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 64}
    documents = {
        "config.json": {"model_type": "llama", "rms_norm_eps": 1e-5, **sizes, **counts, **changes},
        "tokenizer_config.json": {"chat_template": "{{ messages }}", "eos_token": "<end>"},
        "tokenizer.json": {
            "model": {"vocab": {"a": 0, "aa": 1}, "merges": [["a", "a"]]},
            "added_tokens": [{"id": 2, "content": "<end>", "special": True}],
            "pre_tokenizer": {"type": "ByteLevel"},
        },
    }
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    return files | {"model.safetensors": len(header).to_bytes(8, "little") + header + data}


QUERY = np.arange(-128, 128, dtype=np.float32).reshape(8, 32)


async def test_conversion_keeps_the_weights_in_the_order_that_llama_cpp_rotates(hub, home):
    hub.files = llama_repository(QUERY)
    model = gguf.GGUFReader(await hub.fetch())
    [tensor] = model.tensors
    assert (tensor.name, tensor.tensor_type.name) == ("blk.0.attn_q.weight", "Q8_0")
    restored = gguf.dequantize(tensor.data, tensor.tensor_type)
    np.testing.assert_allclose(restored, QUERY[[0, 2, 1, 3, 4, 6, 5, 7]], atol=0.6)
    assert model.fields["tokenizer.ggml.tokens"].contents() == ["a", "aa", "<end>", "[PAD3]"]
    assert model.fields["tokenizer.ggml.eos_token_id"].contents() == 2
    assert not list(home.rglob("*.partial"))


@pytest.mark.parametrize(
    "change", [{"model_type": "bert"}, {"rope_scaling": {"type": "yarn"}}, {"vocab_size": "many"}]
)
async def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub, change):
    hub.files = llama_repository(QUERY, **change)
    with pytest.raises(ModelError, match=r"cannot be converted.*GGUF"):
        await hub.fetch()
    assert all(name.endswith(".json") for name, _ in hub.downloads)


async def test_truncated_weights(hub):
    hub.files = llama_repository(QUERY)
    hub.files["model.safetensors"] = hub.files["model.safetensors"][:-2]
    with pytest.raises(ModelError, match="incomplete"):
        await hub.fetch()


def test_choosing_among_gguf_files():
    shards = ["big/m-F16-00001-of-00002.gguf", "big/m-F16-00002-of-00002.gguf"]
    names = ["mmproj-Q4_K_M.gguf", "m-BF16.gguf", "m-Q2_K.gguf", "m-Q4_K_M.gguf", *shards]
    listing = [HubFile(name, 1) for name in names]

    def chosen(variant):
        return [file.path for file in choose_gguf(Repository("a/b", variant), listing)]

    assert chosen("") == ["m-Q4_K_M.gguf"]
    assert chosen("q2_k") == chosen("m-Q2_K.gguf") == ["m-Q2_K.gguf"]
    assert chosen("f16") == chosen(shards[0]) == shards
    with pytest.raises(ModelError, match=r"It has .*m-Q2_K\.gguf"):
        chosen("Q4_K")


def test_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse_source("models/m.gguf") == tmp_path / "models/m.gguf"
    assert parse_source("hf.co/a/b:Q8_0") == Repository("a/b", "Q8_0")
    assert parse_source("a/b/m.gguf") == Repository("a/b", "m.gguf")
