"""A few megabytes from all over a corpus, and what they say of its length."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from morphlm.pipeline.plan import read_text
from morphlm.pipeline.stages import InputFile
from morphlm.settings import Recipe
from morphlm.text.lines import BLOCK_BYTES, text_of
from morphlm.text.normalization import Normalizer
from morphlm.text.parts import Span, divide

_PARTS = 8
_EVERY_NTH_BLOCK = 64  # of a compressed file, which has to be read through to learn its length


@dataclass(frozen=True)
class Sample:
    sentences: pa.Array
    """Normalised."""
    all_sentences: float
    all_words: float


def sample_corpus(files: list[InputFile], recipe: Recipe, parts: int = _PARTS) -> Sample:
    """The corpus must have a word."""
    normalizer, taken = Normalizer(recipe.normalize), []
    sentences = words = 0.0
    for span, weight in _spans(files, parts):
        own: list[pa.Array] = []
        read = passed = 0
        for number, block in enumerate(read_text(span.read(), "corpus", recipe.corpus_marking)):
            length = len(text_of(block.lines)) + 1
            passed += length
            if number % _EVERY_NTH_BLOCK == 0 or not any(map(len, own)):
                read += length
                own.append(normalizer.sentences(block.lines))
        for some in own:
            sentences += len(some) * weight * passed / read
            words += running_words(some) * weight * passed / read
        taken += own
    if not words:  # they are few, and lie between the places that were tried
        return sample_corpus(files, recipe, parts * _PARTS)
    return Sample(pa.concat_arrays(taken), sentences, words)


def running_words(sentences: pa.Array) -> int:
    return len(sentences) + (pc.sum(pc.count_substring(sentences, " ")).as_py() or 0)


def _spans(files: list[InputFile], count: int) -> Iterator[tuple[Span, float]]:
    """Those of the parts at `count` evenly spaced bytes, and how many like it each stands for."""
    lengths = {file.location: file.size for file in files}
    parts = divide(list(lengths.items()), BLOCK_BYTES)
    stride, end = sum(lengths.values()) / count, 0
    for part in parts:
        ranges = (span.byte_range or (0, lengths[span.location]) for span in part)
        start, end = end, end + sum(stop - first for first, stop in ranges)
        if len(parts) <= count:
            yield from ((span, 1.0) for span in part)
        elif hits := math.floor(end / stride + 0.5) - math.floor(start / stride + 0.5):
            yield from ((span, hits * stride / (end - start)) for span in part)
