"""`results.json`: a row per model, marking and split."""

from typing import Any

from morphlm import storage

FILE = "results.json"
FORMAT = 1
ERROR_RATES = ("first_pass_wer", "rescored_wer", "oracle_wer")

Row = dict[str, Any]


def read_results(output: str) -> list[Row]:
    location = storage.join(output, FILE)
    if not storage.exists(location):
        return []
    rows = storage.read_json(location, FORMAT).get("results")
    if not isinstance(rows, list) or not all(
        isinstance(row, dict) and {"model", "marking"} <= row.keys() for row in rows
    ):
        raise storage.damaged(location, "no list of results")
    return rows


def add_results(output: str, rows: list[Row]) -> None:
    """Replace the rows of these models and markings, and keep all others."""
    replaced = {(row["model"], row["marking"]) for row in rows}
    kept = [row for row in read_results(output) if (row["model"], row["marking"]) not in replaced]
    storage.write_json(storage.join(output, FILE), {"format": FORMAT, "results": kept + rows})
