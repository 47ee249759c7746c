"""Test that the client detects a truncated export whose HTTP response looks complete."""

from itertools import batched

import pytest

from beliefdb import errors, limits
from beliefdb.client.export_checker import iter_checked_chunks


@pytest.mark.parametrize("export_format", ["csv", "jsonl"])
@pytest.mark.parametrize("chunk_size", [7, 100_000])
def test_truncated_export_is_rejected(local, export_format, chunk_size):
    name = "😀" * limits.MAX_NAME_LENGTH
    local.create(name, "beta_binomial", "flat")
    local.observe(name, values=[1], note='first\r\n{"receipt":"second"}\r\n')
    target = f"/v1/beliefs/{name}/export?format={export_format}"
    response = local.session.transport.send_request("GET", target, None, {}, stream=True)
    content = b"".join(response.chunks)

    def read_export(length):
        chunks = map(bytes, batched(content[:length], chunk_size, strict=False))
        return b"".join(iter_checked_chunks(response._replace(chunks=chunks), export_format))

    assert read_export(len(content)) == content
    line_ends = [index + 1 for index, byte in enumerate(content[:-1]) if byte in b"\r\n"]
    for length in [*range(0, len(content), 97), *line_ends, len(content) - 1]:
        with pytest.raises(errors.Unavailable, match="incomplete"):
            read_export(length)
