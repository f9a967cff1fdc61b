"""Learning a lexicon with the morfessor package's Baseline model."""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import morfessor

from morphlm import storage
from morphlm.subwords.lexicon import Lexicon

SEGMENTATION_FILE = "segmentation.txt"


@dataclass(frozen=True)
class Learned:
    lexicon: Lexicon
    segmentations: list[tuple[int, str, list[str]]]
    """Each training word's count, spelling and morphs."""
    epochs: int
    cost: float

    def save(self, folder: str) -> None:
        self.lexicon.save(folder)
        with storage.writing(storage.join(folder, SEGMENTATION_FILE)) as file:
            for count, _, morphs in self.segmentations:
                file.write(f"{count} {' + '.join(morphs)}\n".encode())


def default_alpha(words: int) -> float:
    """The corpus weight for a corpus of this many running words.

    The lexicon's size follows α × words, so the paper's α leaves bare letters on a small corpus.
    This is the power law through the paper's 0.001 at 144M words and 0.03 at 1.2M.
    """
    exponent = math.log(0.03 / 0.001) / math.log(1.2e6 / 144e6)
    return min(1.0, float(f"{0.001 * (words / 144e6) ** exponent:.2g}"))


def learn(
    counts: Mapping[str, int],
    alpha: float,
    seed: int,
    on_progress: Callable[[int, float], None] = lambda epoch, done: None,
) -> Learned:
    """Train as `morfessor-train` does, with its forced split at hyphens, but on token counts."""

    class Model(morfessor.BaselineModel):  # type: ignore[misc]
        visited = 0

        def _recursive_optimize(self, word: str) -> Any:  # the package has no progress callback
            if self.visited % 1000 == 0:
                epoch, place = divmod(self.visited, len(counts))
                on_progress(epoch + 1, place / len(counts))
            self.visited += 1
            return super()._recursive_optimize(word)

    model = Model(forcesplit_list=["-"], corpusweight=alpha)
    model.load_data((counts[word], word) for word in sorted(counts))
    morfessor.utils.show_progress_bar = False
    callers_state = random.getstate()  # the package shuffles with the global generator
    random.seed(seed)
    try:
        epochs, cost = model.train_batch()
    finally:
        random.setstate(callers_state)
    segmentations = list(model.get_segmentations())

    # The text format flattens each word's tree of splits, and the package counts some morphs
    # differently when it reads that back. Taking the counts from the model as read back makes
    # `morfessor-segment -L segmentation.txt` agree with us on every word.
    model = morfessor.BaselineModel(forcesplit_list=["-"], corpusweight=alpha)
    model.load_segmentations(segmentations)
    lexicon = Lexicon(dict(model.get_constructions()), sum(counts.values()))
    return Learned(lexicon, segmentations, epochs, cost)
