"""A Llama-architecture repository's configuration and tokenizer, and their GGUF form."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import gguf
import msgspec
from msgspec import Struct, field

from moorage.core.errors import ModelError
from moorage.core.text import inert_line

T = TypeVar("T")


class _Architecture(Struct):
    model_type: str = "unknown"


class _Rope(Struct):
    rope_type: str = ""
    rope_theta: float | None = None


class Config(Struct):
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    vocab_size: int
    max_position_embeddings: int
    rms_norm_eps: float
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    rope_theta: float = 10_000
    rope_scaling: _Rope | None = None
    rope_parameters: _Rope | None = None
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def rope(self) -> _Rope:
        return self.rope_parameters or self.rope_scaling or _Rope("default")


class _Token(Struct):
    content: str
    id: int = -1
    special: bool = False


class _Splitter(Struct):
    kind: str = field(name="type")
    pretokenizers: list["_Splitter"] = []
    individual_digits: bool = False
    use_regex: bool = True


class _Vocabulary(Struct):
    vocab: dict[str, int]
    merges: list[str | list[str]]


class _Tokenizer(Struct):
    model: _Vocabulary
    added_tokens: list[_Token] = []
    pre_tokenizer: _Splitter | None = None


class _TokenizerConfig(Struct):
    chat_template: Any = None
    eos_token: str | _Token | None = None
    add_bos_token: bool | None = None


@dataclass(frozen=True)
class Description:
    name: str
    config: Config
    tokenizer: _Tokenizer
    settings: _TokenizerConfig
    splitter: str
    chat_template: str


def unsupported(name: str, reason: str) -> ModelError:
    return ModelError(
        f"{name} cannot be converted: {inert_line(reason)}.",
        "Name a GGUF repository or file of that model instead.",
    )


def describe(name: str, files: Mapping[str, Path]) -> Description:
    """Read the repository's small files. Refuse what would convert into a subtly wrong model."""

    def read(file: str, shape: type[T]) -> T:
        if file not in files:
            raise unsupported(name, f"it has no {file}")
        try:
            content = files[file].read_bytes().removeprefix(b"\xef\xbb\xbf")
            return msgspec.json.decode(content, type=shape)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise unsupported(name, f"its {file} has an unknown form ({error})") from None

    if (architecture := read("config.json", _Architecture).model_type) != "llama":
        raise unsupported(name, f"its architecture is {architecture}, not llama")
    config = read("config.json", Config)
    if config.rope.rope_type != "default":
        raise unsupported(name, "it scales its positions")
    tokenizer = read("tokenizer.json", _Tokenizer)
    splitter = _splitter_name(tokenizer.pre_tokenizer)
    if splitter is None:
        raise unsupported(name, "its tokenizer is of an unknown kind")
    settings = read("tokenizer_config.json", _TokenizerConfig)
    template = settings.chat_template
    if "chat_template.jinja" in files:
        template = files["chat_template.jinja"].read_text("utf-8-sig", errors="replace")
    if not isinstance(template, str):
        raise unsupported(name, "it has no chat template, so it is not an instruction model")
    return Description(name, config, tokenizer, settings, splitter, template)


def _splitter_name(splitter: _Splitter | None) -> str | None:
    """llama.cpp's name for the rule that splits text into words."""
    match (splitter.pretokenizers or [splitter]) if splitter else []:
        case [_Splitter(kind="ByteLevel", use_regex=True)]:
            return "gpt-2"
        case [_Splitter("Digits", individual_digits=True), _Splitter("ByteLevel", use_regex=True)]:
            return "smollm"
    return None


def write_metadata(description: Description, writer: gguf.GGUFWriter) -> None:
    config = description.config
    writer.add_name(description.name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads or config.num_attention_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(config.rope.rope_theta or config.rope_theta)
    _write_tokenizer(description, writer)


def _write_tokenizer(description: Description, writer: gguf.GGUFWriter) -> None:
    config, tokenizer, settings = description.config, description.tokenizer, description.settings
    known = {id: (text, gguf.TokenType.NORMAL) for text, id in tokenizer.model.vocab.items()}
    for token in tokenizer.added_tokens:
        kind = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
        known[token.id] = (token.content, kind)
    tokens = [
        known.get(id, (f"[PAD{id}]", gguf.TokenType.UNUSED)) for id in range(config.vocab_size)
    ]
    texts = [text for text, _ in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(description.splitter)
    writer.add_token_list(texts)
    writer.add_token_types([kind for _, kind in tokens])
    merges = tokenizer.model.merges
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_chat_template(description.chat_template)
    writer.add_add_bos_token(bool(settings.add_bos_token))
    if config.bos_token_id is not None:
        writer.add_bos_token_id(config.bos_token_id)
    # The tokenizer's end mark is the one that closes a chat turn; the model's may not be.
    end = (
        settings.eos_token.content if isinstance(settings.eos_token, _Token) else settings.eos_token
    )
    if end in texts:
        writer.add_eos_token_id(texts.index(end))
    elif ends := config.eos_token_id:
        writer.add_eos_token_id(ends if isinstance(ends, int) else ends[-1])
