import pickle
import uuid

import pyarrow as pa
import pytest

from morphlm import InputError, storage
from morphlm.tables import read_table, write_table


@pytest.fixture(params=["disk", "uri"])
def folder(request, tmp_path):
    return str(tmp_path / "a [1]*") if request.param == "disk" else f"memory://{uuid.uuid4().hex}"


def test_files_are_written_listed_and_removed(folder):
    storage.write_bytes(storage.join(folder, "b/c"), b"123")
    storage.write_json(storage.join(folder, "a"), {"format": 1, "word": "pää"})
    assert storage.names(folder) == ["a", "b"]
    assert storage.sizes(storage.join(folder, "b")) == {"c": 3}
    assert storage.read_json(storage.join(folder, "a"), 1)["word"] == "pää"
    storage.remove(folder)
    assert not storage.exists(folder)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")

    def write():
        with storage.writing(str(tmp_path / "a")) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "old"}


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "a").write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade morphlm"):
        storage.read_json(str(tmp_path / "a"), 1)


def test_a_flipped_byte_in_a_shard_is_noticed(tmp_path):
    file = tmp_path / "a.parquet"
    write_table(str(file), pa.table({"n": range(5000)}))
    data = bytearray(file.read_bytes())
    data[len(data) // 3] ^= 1
    file.write_bytes(data)
    with pytest.raises(InputError, match=r"a\.parquet: is damaged"):
        read_table(str(file))


def test_an_error_survives_the_trip_between_processes():
    assert str(pickle.loads(pickle.dumps(InputError("a:1", "bad", "Mend")))) == "a:1: bad. Mend."
