"""Safetensors weights to an 8-bit GGUF file, a few megabytes at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import msgspec
import numpy as np
from gguf import GGMLQuantizationType as Encoding
from msgspec import Struct
from numpy.typing import NDArray

from moorage.models.local.metadata import Description, unsupported, write_metadata

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_HEADER_LIMIT = 100_000_000
_WEIGHTS_PER_STEP = 1 << 19


class _Entry(Struct):
    dtype: str
    shape: tuple[int, ...]
    data_offsets: tuple[int, int]


@dataclass(frozen=True)
class _Tensor:
    name: str
    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def encoding(self) -> Encoding:
        if len(self.shape) == 1:
            return Encoding.F32
        block, _ = gguf.GGML_QUANT_SIZES[Encoding.Q8_0]
        return Encoding.F16 if self.shape[-1] % block else Encoding.Q8_0

    @property
    def encoded_size(self) -> int:
        block, block_bytes = gguf.GGML_QUANT_SIZES[self.encoding]
        return int(math.prod(self.shape) // block * block_bytes)


def to_gguf(
    description: Description, sources: list[Path], target: Path
) -> Iterator[tuple[int, int]]:
    """Write `target`, yielding the bytes done and their total after each small step."""
    tensors = [tensor for path in sources for tensor in _tensors(description, path)]
    writer = gguf.GGUFWriter(target, "llama")
    try:
        write_metadata(description, writer)
        for tensor in tensors:
            writer.add_tensor_info(
                tensor.name, tensor.shape, np.dtype("f4"), tensor.encoded_size, tensor.encoding
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    finally:
        writer.close()

    # The writer takes only whole tensors, so their data is appended here.
    done, total = 0, sum(tensor.encoded_size for tensor in tensors)
    with target.open("ab") as output:
        writer.write_padding(output, output.tell())
        for tensor in tensors:
            for rows in _rows(tensor, description.config.head_size):
                done += output.write(gguf.quantize(rows, tensor.encoding).tobytes())
                yield done, total
            writer.write_padding(output, tensor.encoded_size)


def _tensors(description: Description, path: Path) -> Iterator[_Tensor]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, description.config.num_hidden_layers)
    with path.open("rb") as file:
        header_size = min(int.from_bytes(file.read(8), "little"), _HEADER_LIMIT)
        try:
            header = msgspec.json.decode(file.read(header_size), type=dict[str, object])
            header.pop("__metadata__", None)
            entries = msgspec.convert(header, dict[str, _Entry])
        except (msgspec.DecodeError, UnicodeError):
            raise unsupported(description.name, "its weights are not valid safetensors") from None
    for source_name, entry in entries.items():
        if source_name.endswith("rotary_emb.inv_freq"):
            continue  # Derived from the configuration.
        name = names.get_name(source_name, try_suffixes=(".weight", ".bias"))
        if name is None or entry.dtype not in _STORED_AS or len(entry.shape) not in (1, 2):
            raise unsupported(description.name, f"it has a tensor {source_name} of {entry.dtype}")
        offset = 8 + header_size + entry.data_offsets[0]
        size = math.prod(entry.shape) * np.dtype(_STORED_AS[entry.dtype]).itemsize
        if size <= 0 or not 0 <= offset <= path.stat().st_size - size:
            raise unsupported(description.name, f"its tensor {source_name} is incomplete")
        yield _Tensor(name, path, offset, entry.dtype, entry.shape)


def _rows(tensor: _Tensor, head_size: int) -> Iterator[NDArray[np.float32]]:
    """The tensor as 32-bit floats, in runs of whole attention heads."""
    height, width = tensor.shape[0], math.prod(tensor.shape[1:])
    step = max(1, _WEIGHTS_PER_STEP // (width * head_size)) * head_size
    with tensor.path.open("rb") as file:
        file.seek(tensor.offset)
        for start in range(0, height, step):
            stored = np.fromfile(file, _STORED_AS[tensor.dtype], min(step, height - start) * width)
            if tensor.dtype == "BF16":  # The upper half of a 32-bit float.
                rows = (stored.astype(np.uint32) << 16).view(np.float32)
            else:
                rows = stored.astype(np.float32)
            if ".attn_q." in tensor.name or ".attn_k." in tensor.name:
                # Transformers rotates row i of a head with row i + half; llama.cpp, neighbours.
                rows = rows.reshape(-1, 2, head_size // 2, width).swapaxes(1, 2)
            yield rows.reshape(-1, width)
