"""Compressing rows with Zstandard. Small commits never load this."""

import sys

from moorage.store.content.table import Row

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_SAMPLE = 8 << 10
_SAMPLED_EVERY = 8


class Compressor:
    """For one thread. It reuses its buffers, which matters for many small contents."""

    def __init__(self, level: int = 3) -> None:
        self._zstd = zstd.ZstdCompressor(level)
        self._failed_samples = 0

    def row(self, name: str, content: bytes | memoryview) -> Row:
        is_worth_trying = len(content) <= 8 * _SAMPLE or self._sample_shrinks(content)
        if is_worth_trying and (data := self._shrunk(content)):
            return Row(name, len(content), "zstd", len(data), data)
        return Row(name, len(content), "raw", len(content), bytes(content))

    def _sample_shrinks(self, content: bytes | memoryview) -> bool:
        """Media and archives do not shrink. In a long run of those, only some are sampled."""
        is_due = self._failed_samples < _SAMPLED_EVERY or not self._failed_samples % _SAMPLED_EVERY
        shrinks = is_due and self._shrunk(content[:_SAMPLE]) is not None
        self._failed_samples = 0 if shrinks else self._failed_samples + 1
        return shrinks

    def _shrunk(self, content: bytes | memoryview) -> bytes | None:
        data = self._zstd.compress(content, zstd.ZstdCompressor.FLUSH_FRAME)
        return data if len(data) < len(content) else None


def compress(content: bytes) -> bytes:
    return zstd.compress(content, 1)


def decompress(data: bytes, size: int) -> bytes | None:
    """At most `size` bytes unless that is negative, or `None` if the data is damaged."""
    try:
        return zstd.ZstdDecompressor().decompress(data, size)
    except zstd.ZstdError:
        return None
