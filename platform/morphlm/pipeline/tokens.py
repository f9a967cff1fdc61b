"""Stage three, on Ray Data: shards of sentences to shards of token ids, for each marking."""

from collections import Counter
from functools import lru_cache, partial
from typing import Any

import ray.data

from morphlm import console, storage
from morphlm.pipeline.plan import Plan
from morphlm.settings import MarkingName
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import Tokenizer
from morphlm.tables import read_table, write_table

SPLITS = ("train", "validation")


def segment(plan: Plan, markings: list[MarkingName]) -> None:
    folders = {marking: plan.tokens[marking].folder for marking in markings}
    for folder in folders.values():
        storage.remove(folder)
    shards = [{"split": s, "shard": file} for s in SPLITS for file in plan.corpus.stage.files(s)]
    write = partial(_write_shards, plan.lexicon.folder, folders)
    rows = ray.data.from_items(shards, override_num_blocks=len(shards)).flat_map(write)
    totals = {marking: Counter[str]() for marking in markings}
    with console.progress("segment") as update:
        for number, row in enumerate(rows.iter_rows(), 1):
            totals[row["marking"]][f"{row['split']}_tokens"] += int(row["tokens"])
            update(number / len(shards) / len(markings), f"{len(shards):,} shards in all")
    for marking, tokenizer in _tokenizers(plan.lexicon.folder, tuple(markings)).items():
        tokenizer.save(folders[marking])
        size, tokens = len(tokenizer.vocabulary), totals[marking]["train_tokens"]
        plan.tokens[marking].finish({"vocabulary": size, **totals[marking]})
        console.note(f"  {marking}: vocabulary {size:,}, {tokens:,} training tokens")


@lru_cache(maxsize=1)
def _tokenizers(folder: str, markings: tuple[MarkingName, ...]) -> dict[MarkingName, Tokenizer]:
    lexicon = Lexicon.load(folder)  # shared, so that one segmentation serves every marking
    return {marking: Tokenizer(lexicon, MARKINGS[marking]) for marking in markings}


def _write_shards(
    lexicon: str, folders: dict[MarkingName, str], row: dict[str, Any]
) -> list[dict[str, Any]]:
    sentences = read_table(row["shard"])["text"].combine_chunks()
    name, written = row["shard"].rpartition("/")[2], []
    for marking, tokenizer in _tokenizers(lexicon, tuple(folders)).items():
        tokens = tokenizer.encode(sentences)
        write_table(storage.join(folders[marking], row["split"], name), tokens.to_table())
        written.append({"marking": marking, "split": row["split"], "tokens": len(tokens.ids)})
    return written
