"""A loaded model, ready to score text."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, get_args

import pyarrow as pa
import torch

from morphlm import console
from morphlm.errors import InputError
from morphlm.models.devices import choose_device
from morphlm.models.folder import Model
from morphlm.models.network import CausalNetwork, MaskedNetwork
from morphlm.scoring import likelihood, pseudo_likelihood
from morphlm.scoring.totals import CAUSAL_MEASURE, MASKED_MEASURES, SCORES
from morphlm.settings import Device, InputMarking, Masking
from morphlm.subwords.marked_input import unmarked
from morphlm.subwords.tokens import UNKNOWN
from morphlm.text.lines import Block
from morphlm.text.normalization import Normalizer


class Scorer:
    """What `morphlm.load` returns. `score` is its public method."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.normalize = Normalizer(model.normalize)
        self._warned = False

    @classmethod
    def open(cls, folder: str, device: str = "auto") -> Self:
        _check_choice("device", device, Device)
        chosen, model = choose_device(device), Model.load(folder)
        model.network.to(chosen)
        return cls(model)

    def score(
        self,
        sentences: Iterable[str],
        *,
        marking: InputMarking | None = None,
        masking: Masking = "token",
    ) -> list[float]:
        """The natural-log (pseudo-)probability of each sentence, normalised and taken alone.

        `marking` says how the sentences are segmented, if they are. With `masking="word"`, BERT
        predicts a token without the rest of its word, and with "right" without any later token.
        """
        if isinstance(sentences, str):
            raise InputError("sentences", "is one string", "Give a list, as in score([sentence])")
        if marking is not None:
            _check_choice("marking", marking, InputMarking)
        [block] = unmarked([Block("sentences", 1, list(sentences))], marking, "marking={!r}")
        logprobs: list[float] = self.score_lines(block.lines, masking)["logprob"].to_pylist()
        return logprobs

    def score_lines(self, lines: Sequence[str], masking: Masking = "token") -> pa.Table:
        """A row of `SCORES` for each raw line, taken alone."""
        self.measure(masking)
        if self.model.description.context == "stream" and not self._warned:
            self._warned = True
            console.warn("this model was trained with context=stream, not to score a line alone")
        return self._scores([self.normalize(line) for line in lines], masking, None)

    def evaluate(
        self, blocks: Iterable[Sequence[str] | pa.Array], masking: Masking = "token"
    ) -> Iterator[pa.Table]:
        """`SCORES` for blocks of normalised sentences, in the context that the model is for."""
        network, stream = self.model.network, None
        if isinstance(network, CausalNetwork) and self.model.description.context == "stream":
            stream = likelihood.Stream(network)
        for sentences in blocks:
            yield self._scores(sentences, masking, stream)

    def measure(self, masking: Masking = "token") -> str:
        _check_choice("masking", masking, Masking)
        if isinstance(self.model.network, MaskedNetwork):
            return MASKED_MEASURES[masking]
        if masking != "token":
            cause = f"{self.model.description.model} is causal and masks nothing"
            raise InputError(f"masking {masking}", cause, "Leave the option out")
        return CAUSAL_MEASURE

    def _scores(
        self,
        sentences: Sequence[str] | pa.Array,
        masking: Masking,
        stream: likelihood.Stream | None,
    ) -> pa.Table:
        network, tokens = self.model.network, self.model.tokenizer.encode(sentences)
        with _full_precision():
            if isinstance(network, MaskedNetwork):
                logprobs = pseudo_likelihood.sentence_logprobs(network, tokens, masking)
            elif stream:
                logprobs = stream.logprobs(tokens)
            else:
                assert isinstance(network, CausalNetwork)
                logprobs = likelihood.sentence_logprobs(network, tokens)
        predicted = tokens.lengths + isinstance(network, CausalNetwork)
        words, unknown = tokens.count(tokens.word_starts), tokens.count(tokens.ids == UNKNOWN)
        return pa.table([logprobs, predicted, words, unknown], schema=SCORES)


def _check_choice(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        remedy = f"Choose one of: {', '.join(get_args(choices))}"
        raise InputError(name, f"cannot be {value!r}", remedy)


@contextmanager
def _full_precision() -> Iterator[None]:
    """Plain float32 whatever the caller has set, so that a score does not depend on its batch."""
    backends: Any = torch.backends
    matmuls = [
        backends.cuda.matmul,
        backends.mkldnn.matmul,
        backends.cudnn.rnn,
        backends.mkldnn.rnn,
    ]
    before = [matmul.fp32_precision for matmul in matmuls]
    for matmul in matmuls:
        matmul.fp32_precision = "ieee"
    try:
        with (
            torch.inference_mode(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
        ):
            yield
    finally:
        for matmul, precision in zip(matmuls, before, strict=True):
            matmul.fp32_precision = precision
