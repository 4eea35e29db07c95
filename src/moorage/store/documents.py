"""The JSON of an event or a journal entry as it is stored: compressed, if it is long.

A change of many small files takes more room in the log than their content does. Postgres compresses
long values by itself, so only SQLite's are packed.
"""

_LONGEST_PLAIN = 32 << 10
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def packed(document: bytes) -> bytes:
    if len(document) <= _LONGEST_PLAIN:
        return document
    from moorage.store.content.compression import compress

    return compress(document)


def unpacked(stored: bytes) -> bytes:
    """A damaged one is returned as it is, to be refused like any other that is not JSON."""
    if not stored.startswith(_ZSTD_MAGIC):
        return stored
    from moorage.store.content.compression import decompress

    return decompress(stored, -1) or stored
