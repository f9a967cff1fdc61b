import gzip
import lzma
import re
import tracemalloc

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morphlm import InputError
from morphlm.text.lines import read_blocks, whole_lines

PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def read(tmp_path, data, size=1 << 20):
    file = tmp_path / "text"
    file.write_bytes(data)
    return [line for block in read_blocks(str(file), size) for line in block.lines]


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_lines_end_at_lf_crlf_and_cr_only(tmp_path, pack, size):
    # Two members, as `cat a.gz b.gz` makes.
    data = pack("\ufeffpää\r\n\ryksi\u2028kaksi".encode()) + pack("\x85ja\fkolme\nloppu".encode())
    assert read(tmp_path, data, size) == ["pää", "", "yksi\u2028kaksi\x85ja\fkolme", "loppu"]


@given(st.lists(st.text("aä\r\n", min_size=1).map(str.encode)))
def test_where_the_bytes_are_cut_changes_no_line(pieces):
    groups = list(whole_lines(pieces))
    assert b"".join(groups) == re.sub(rb"\r\n?", b"\n", b"".join(pieces))
    assert all(group.endswith(b"\n") for group in groups[:-1])


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_a_bad_byte_is_reported_with_its_line(tmp_path, pack):
    with pytest.raises(InputError, match=r"text:1001: byte 0xe4 is not UTF-8.*iconv"):
        read(tmp_path, pack(b"rivi\r\n" * 1000 + "pää".encode("latin-1")), size=64)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("talo\n".encode("utf-16"), "iconv -f UTF-16"),
        ("talo\n".encode("utf-16-le"), "iconv -f UTF-16"),
        (b"yksi\nkak\0si\n", "text:2: holds a NUL byte"),
        (lzma.compress(b"talo"), "compressed with xz"),
        (PACKERS["gzip"](b"talo\n" * 999)[:-9], "cannot be read to its end"),
        (PACKERS["zstd"](b"talo\n" * 999)[:-3], "cannot be read to its end"),
    ],
)
def test_what_cannot_be_read_whole_is_refused(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, data)


def test_a_file_is_streamed(tmp_path):
    file = tmp_path / "big.gz"
    file.write_bytes(gzip.compress(b"sana " * 200 + b"\n") * 40_000)  # 40 MB of text
    tracemalloc.start()
    lines = sum(len(block.lines) for block in read_blocks(str(file)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lines == 40_000
    assert peak < 16e6
