"""Compress the raw values of a very large batch, which shortens the time that its write holds the lock."""

import zlib
from contextlib import suppress

MIN_COMPRESSED_BATCH_BYTES = 32 * 2**20
# Huffman coding alone is fast and needs at least a bit for each byte. So a compressed batch is still large,
# and its stored length is enough to estimate the cost of reading it.
MAX_COMPRESSION_RATIO = 8
# The first byte of a zlib stream, with which no JSON text starts.
_ZLIB_HEADER = b"x"


def compress_batch(batch: bytes) -> bytes:
    """Return the stored form of the JSON text `batch`."""
    if len(batch) < MIN_COMPRESSED_BATCH_BYTES:
        return batch
    compressor = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return compressor.compress(batch) + compressor.flush()


def decompress_batch(stored_batch: bytes) -> bytes:
    """Return the JSON text of `stored_batch`. A damaged stream is returned as it is, and fails its digest."""
    # A corrupt SQLite column can have any type.
    if isinstance(stored_batch, bytes) and stored_batch.startswith(_ZLIB_HEADER):
        with suppress(zlib.error):
            return zlib.decompress(stored_batch)
    return stored_batch
