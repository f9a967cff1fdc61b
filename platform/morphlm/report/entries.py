"""A row of `results.json`, with what its output folder knows of the model and the scores."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from morphlm import console, storage
from morphlm.arrays import Array
from morphlm.errors import InputError
from morphlm.report import results
from morphlm.report.archive import Finished, Trained, stages_in
from morphlm.report.identity import name_of
from morphlm.report.partial import with_curve_if_readable
from morphlm.scoring.totals import CAUSAL_MEASURE
from morphlm.subwords.lexicon import FILE as LEXICON_FILE
from morphlm.tables import read_table

_TEXTS = ("model", "marking", "split", "measure", "context", "model_dir")
_NUMBERS = ("nll", "tokens", "words", "sentences", "unknown_tokens", "per_token", "per_word")


@dataclass(frozen=True, eq=False)
class Entry:
    run: str
    """The output folder's name; empty if the report has only one."""
    row: results.Row
    model: Trained
    scores: Finished

    @property
    def name(self) -> str:
        method = self.model.settings.get("subwords.method", "morfessor")
        parts = [self.row["model"], self.row["marking"], method * (method in ("bpe", "unigram"))]
        return " ".join(filter(None, parts)) + (f" ({self.run})" if self.run else "")

    @property
    def is_causal(self) -> bool:
        return bool(self.row["measure"] == CAUSAL_MEASURE)

    @property
    def text(self) -> str:
        """Equal for the same sentences, normalised in the same way."""
        return str(self.scores.inputs["text"])

    @cached_property
    def tokenization(self) -> tuple[str, str]:
        """Equal for the same lexicon and marking."""
        lexicon = storage.join(self.model.output, self.row["model_dir"], LEXICON_FILE)
        return hashlib.sha256(storage.read_bytes(lexicon)).hexdigest(), self.row["marking"]

    def sentences(self) -> tuple[Array, Array]:
        """Each sentence's loss, and what `per_word` divides it by."""
        table = pa.concat_tables(map(read_table, self.scores.shards("sentences")))
        return -np.asarray(table["logprob"]), np.asarray(table["words"]) + self.is_causal


def read_entries(outputs: list[str]) -> list[Entry]:
    names = [name_of(output) for output in outputs]
    if len(set(names)) < len(names):
        names = [storage.redacted(output) for output in outputs]
    return [
        entry
        for output, name in zip(outputs, names, strict=True)
        for entry in _entries_of(output, name * (len(outputs) > 1))
    ]


def _entries_of(output: str, run: str) -> list[Entry]:
    remedy = "Give the output folder of a `morphlm run` or `morphlm sweep` that has scored a model"
    location = storage.require(output, results.FILE, remedy)
    if not (rows := results.read_results(output)):
        raise InputError(storage.redacted(location), "has no results", remedy)
    entries, models = [], dict[str, Any]()
    for number, row in enumerate(rows, 1):
        for keys, kind in ((_TEXTS, str), (_NUMBERS, int | float)):
            if bad := [key for key in keys if not isinstance(row.get(key), kind)]:
                raise storage.damaged(location, f"row {number} has no {bad[0]}")
        path = row["model_dir"].rpartition("/")[0]
        if path not in models:
            found = Trained.at(output, path)
            models[path] = found and with_curve_if_readable(found)
        model = models[path]
        scores = stages_in(storage.join(output, path), "scores")
        own = [x for x in scores if x.name == row["split"] and x.summary["nll"] == row["nll"]]
        if model and model.stage and own:
            entries.append(Entry(run, row, model, own[-1]))
        else:
            where = storage.redacted(storage.join(output, path))
            console.warn(f"{where} no longer has its {row['split']} scores, and is left out")
    if not entries:
        raise InputError(storage.redacted(output), "has none of the models in its results", remedy)
    return entries
