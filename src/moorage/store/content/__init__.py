"""How the built-in stores keep blobs: compressed, and in chunks that versions of a file share.

A blob of up to 64 KiB is one row. A larger one is a row that lists its chunks, each of which is a
row too. The bytes of a row are in the row itself, or in a pack: a file that holds many chunks.
"""
