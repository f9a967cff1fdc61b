"""Stage five, on Ray Data: a model folder and sentences to per-sentence scores."""

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray.data

from morphlm import console, storage
from morphlm.pipeline.plan import Arm
from morphlm.pipeline.resources import Placement
from morphlm.scoring.totals import Totals
from morphlm.tables import read_table, write_table
from morphlm.training.task import MODEL_FOLDER

if TYPE_CHECKING:
    from morphlm.scoring.scorer import Scorer

# Pieces do not depend on the number of workers, so neither do batches or the last digits of a sum.
SENTENCES_PER_PIECE = 200


def evaluate(arm: Arm, splits: list[str], placement: Placement) -> None:
    pieces = []
    for split in splits:
        text, stage = arm.scores[split]
        storage.remove(stage.folder)
        for number, spans in enumerate(_pieces(text.files(split), arm.description.context)):
            target = storage.join(stage.folder, "sentences", f"{number:08}.parquet")
            pieces.append({"spans": json.dumps(spans), "target": target})

    rows = ray.data.from_items(pieces, override_num_blocks=len(pieces)).map(
        _PieceScorer,
        fn_constructor_args=(storage.join(arm.model.folder, MODEL_FOLDER), placement),
        compute=ray.data.ActorPoolStrategy(
            min_size=1, max_size=placement.workers[1], initial_size=placement.workers[0]
        ),
        num_cpus=placement.cpus,
        num_gpus=placement.gpus,
    )
    with console.progress(f"score {arm.title}") as update:
        for number, _ in enumerate(rows.iter_rows(), 1):
            update(number / len(pieces), f"piece {number:,} of {len(pieces):,}")

    for split in splits:
        stage, totals = arm.scores[split][1], Totals()
        folder = storage.join(stage.folder, "sentences")
        for name in storage.names(folder):
            if name.endswith(".parquet"):
                totals = totals.plus(read_table(storage.join(folder, name)))
        stage.finish(totals.figures(arm.measure, arm.description.context))


def _pieces(shards: list[str], context: str) -> list[list[tuple[str, int, int]]]:
    """Lists of (shard, first row, rows), in order. A stream has to be read as one piece."""
    spans = [
        (shard, start, SENTENCES_PER_PIECE)
        for shard in shards
        for start in range(0, len(read_table(shard)), SENTENCES_PER_PIECE)
    ]
    return [spans] if context == "stream" else [[span] for span in spans]


class _PieceScorer:
    def __init__(self, model_dir: str, placement: Placement) -> None:
        self._model_dir, self._placement = model_dir, placement

    @cached_property
    def _scorer(self) -> "Scorer":
        # Not in `__init__`, where an error would reach the driver only as an actor's death.
        import torch

        from morphlm.scoring.scorer import Scorer

        torch.set_num_threads(self._placement.cpus)
        return Scorer.open(self._model_dir, self._placement.device)

    def __call__(self, piece: dict[str, Any]) -> dict[str, Any]:
        blocks = (
            read_table(shard)["text"].slice(start, rows).combine_chunks()
            for shard, start, rows in json.loads(piece["spans"])
        )
        write_table(piece["target"], pa.concat_tables(self._scorer.evaluate(blocks)))
        return {"target": piece["target"]}
