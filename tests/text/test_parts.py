import gzip
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from morphlm import InputError
from morphlm.text.parts import Span, divide


def parts_of(folder, contents, size):
    for number, data in enumerate(contents):
        (folder / str(number)).write_bytes(data)
    return divide([(str(folder / str(n)), len(data)) for n, data in enumerate(contents)], size)


def read(parts):
    return [x for part in parts for span in part for block in span.read(5) for x in block.lines]


@given(st.lists(st.text("aä😀\ufeff\r\n"), max_size=3), st.integers(1, 12))
def test_each_line_is_read_once_wherever_the_bytes_are_cut(tmp_path_factory, texts, size):
    contents = [f"x{text}".encode() for text in texts]
    parts = parts_of(tmp_path_factory.getbasetemp(), contents, size)
    lines = [
        line
        for text in texts
        for line in re.findall("(?!\\Z)([^\r\n]*)(?:\r\n?|\n|\\Z)", f"x{text}")
    ]
    assert read(parts) == lines


@pytest.mark.parametrize("length", [(1 << 14) - 1, 1 << 14, 50_000])
def test_a_line_may_be_longer_than_a_part(tmp_path, length):
    data = b"\xef\xbb\xbf" + (b"a" * length + b"\r\n") * 2 + b"b"
    for size in range(length // 3, length // 3 + 4):
        assert read(parts_of(tmp_path, [data], size)) == ["a" * length, "a" * length, "b"]


def test_small_files_share_a_part_and_a_compressed_one_stays_whole(tmp_path):
    packed = gzip.compress(bytes(range(32, 127)))
    parts = parts_of(tmp_path, [b"a" * 10, b"", b"a" * 30, b"a", b"a" * 100, packed, b"a"], 40)
    names = [[int(span.location[-1]) for span in part] for part in parts]
    assert names == [[0, 1, 2], [3], [4], [4], [4], [5], [6]]
    assert parts[5] == [Span(str(tmp_path / "5"))]


def test_an_error_in_a_later_range_names_its_line_in_the_file(tmp_path):
    parts = parts_of(tmp_path, [b"rivi\r\n" * 500 + b"rivi\r" * 500 + b"p\xe4\xe4\n"], 1000)
    with pytest.raises(InputError, match="/0:1001: byte 0xe4"):
        read(parts[-1:])
