"""Stage one, on Ray Data: files to shards of normalised sentences, and word counts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.pipeline import word_counts
from morphlm.pipeline.plan import Text, read_text
from morphlm.pipeline.tasks import run_each
from morphlm.settings import Recipe
from morphlm.tables import write_table
from morphlm.text.counts import count_words
from morphlm.text.lines import BLOCK_BYTES
from morphlm.text.normalization import Normalizer
from morphlm.text.parts import Span, divide
from morphlm.text.split import in_validation

DROP_REASONS = {"blank": "blank", "without_words": "without words"}

_normalizer = lru_cache(maxsize=1)(Normalizer)  # a worker keeps its known words from task to task


def read_sentences(text: Text, recipe: Recipe) -> None:
    stage, totals = text.stage, Counter[str]()
    storage.remove(stage.folder)
    sizes = [(file.location, file.size) for file in text.files]
    parts = divide(sizes, recipe.block_bytes)
    buckets = word_counts.buckets_for(sum(size for _, size in sizes), recipe.block_bytes)
    reader = _Reader(stage.folder, recipe, text.key, buckets)
    parts_done, written = 0, list[str]()
    with console.progress(f"read {text.key}") as update:
        for shard in run_each(reader.read, list(enumerate(parts))):
            if shard is None:
                parts_done += 1
            else:
                totals.update(shard.totals)
                written += shard.files
            update(parts_done / len(parts) or None, f"{totals['lines']:,} lines")
        stage.check_files(written)
        for file in text.files:
            file.check_unchanged()
        if text.key == "corpus":
            _check_split(totals, recipe)
    if text.key == "corpus":
        with console.progress("merge counts") as update:
            totals["distinct_words"] = word_counts.merge(stage.folder, written, buckets, update)
    stage.finish(dict(sorted(totals.items())))
    for split in text.splits:
        sentences, words = totals[f"{split}_sentences"], totals[f"{split}_words"]
        console.note(f"  {split}: {sentences:,} sentences, {words:,} words")
    if drops := [
        f"{n:,} {why}" for k, why in DROP_REASONS.items() if (n := totals[f"dropped_{k}"])
    ]:
        console.note(f"  lines dropped: {', '.join(drops)}")


def _check_split(totals: Counter[str], recipe: Recipe) -> None:
    sentences = totals["train_sentences"] + totals["validation_sentences"]
    for split, change in (("train", "lower"), ("validation", "raise")):
        if not totals[f"{split}_sentences"]:
            raise InputError(
                ", ".join(map(storage.redacted, recipe.corpus)),
                f"none of its {sentences:,} sentences fell into the {split} split",
                f"Give more text, or {change} validation_fraction",
            )


class _Shard(NamedTuple):
    files: list[str]
    totals: dict[str, int]


@dataclass(frozen=True)
class _Reader:
    """What a task does. Ray's `read_text` holds a whole file, and ends lines at U+2028 too."""

    folder: str
    recipe: Recipe
    key: str
    buckets: int

    def read(self, numbered: tuple[int, list[Span]]) -> Iterator[_Shard | None]:
        """Each shard of a part as it is written, and then None."""
        part, spans = numbered
        for number, (sentences, totals) in enumerate(self._shards(spans)):
            # Names sort in the text's order, whichever task finishes first.
            yield self._write(f"{part:08}-{number:06}.parquet", sentences, totals)
        yield None

    def _shards(self, spans: list[Span]) -> Iterator[tuple[pa.Array, dict[str, int]]]:
        normalizer, size = _normalizer(self.recipe.normalize), self.recipe.block_bytes
        marking = getattr(self.recipe, f"{self.key}_marking")
        waiting, waiting_bytes, totals = [], 0, Counter[str]()
        for span in spans:
            for block in read_text(span.read(min(size, BLOCK_BYTES)), self.key, marking):
                waiting.append(normalizer.sentences(block.lines))
                waiting_bytes += waiting[-1].nbytes
                dropped = len(block.lines) - len(waiting[-1])
                blank = sum(not line.strip() for line in block.lines) if dropped else 0
                totals.update(
                    lines=len(block.lines),
                    dropped_blank=blank,
                    dropped_without_words=dropped - blank,
                )
                # A byte range is one shard. What unpacks to more than that is several.
                if not span.byte_range and waiting_bytes >= size:
                    yield pa.concat_arrays(waiting), dict(totals)
                    waiting, waiting_bytes, totals = [], 0, Counter()
        if waiting:
            yield pa.concat_arrays(waiting), dict(totals)

    def _write(self, name: str, sentences: pa.Array, totals: dict[str, int]) -> _Shard:
        splits, files = {"test": sentences}, []
        if self.key == "corpus":
            held = in_validation(sentences, self.recipe.validation_fraction, self.recipe.data_seed)
            splits = {"train": sentences.filter(~held), "validation": sentences.filter(held)}
        for split, chosen in splits.items():
            counts = count_words(chosen)
            words = int(counts["count"].to_numpy().sum())
            totals |= {f"{split}_sentences": len(chosen), f"{split}_words": words}
            if len(chosen):
                files.append(f"{split}/{name}")
                write_table(storage.join(self.folder, files[-1]), pa.table({"text": chosen}))
            if len(chosen) and split == "train":
                files.append(word_counts.write_partial(self.folder, name, counts, self.buckets))
        return _Shard(files, totals)
