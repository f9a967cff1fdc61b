"""Parquet files at a location."""

import pyarrow as pa
import pyarrow.parquet as pq

from morphlm import storage


def write_table(location: str, table: pa.Table) -> None:
    with storage.writing(location) as file:
        pq.write_table(table, file, compression="zstd", write_page_checksum=True)


def read_table(location: str) -> pa.Table:
    data = pa.BufferReader(storage.read_bytes(location))
    try:
        return pq.ParquetFile(data, page_checksum_verification=True).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise storage.damaged(location, error) from None
