"""What an output folder says of its models. MLflow and the report are both made from this.

Earlier stages may have been deleted to save room, so nothing here insists on them.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from morphlm import storage
from morphlm.errors import InputError, quoted
from morphlm.models.registry import is_model, spec_of
from morphlm.models.spec import ModelSpec
from morphlm.store import layout
from morphlm.store.attempt import Attempt, Status
from morphlm.store.comparison import comparison_group
from morphlm.store.manifest import Manifest, find_manifest, find_stage, finished_stages
from morphlm.training.curve import Metrics, read_curve

TOKEN_LOSS = "validation_loss"
WORD_LOSS = "validation_word_loss"


@dataclass(frozen=True)
class ModelRun:
    """A model that has been trained, or has begun to be, with the stages before and after it."""

    output: str
    path: str
    """Of its stage, relative to the output folder."""
    manifest: Manifest | None
    """None until its training is finished."""
    attempt: Attempt

    @classmethod
    def at(cls, output: str, path: str) -> Self | None:
        """Read the model in a stage, or return None if it has not begun to train."""
        folder = storage.join(output, path)
        manifest, attempt = find_manifest(folder), Attempt.load(folder)
        if manifest:  # its settings and inputs are checked against the folder's name, so use them
            title = f"{manifest.settings['model']} {manifest.settings['marking']}"
            attempt = attempt or Attempt(title, {}, {}, "finished")
            attempt.settings, attempt.inputs = manifest.settings, manifest.inputs
        return cls(output, path, manifest, attempt) if attempt else None

    @property
    def key(self) -> str:
        return layout.key_in(self.path)

    @property
    def folder(self) -> str:
        return storage.join(self.output, self.path)

    @property
    def model_dir(self) -> str:
        """The model folder, relative to the output folder."""
        return layout.model_dir(self.path)

    @property
    def model_and_marking(self) -> tuple[str, str]:
        """The model and the marking. The results have one model for each pair, or its seeds."""
        return self.attempt.settings["model"], self.attempt.settings["marking"]

    @property
    def label(self) -> str:
        """The searched settings that set a sweep's trial apart. Empty for any other model."""
        return self.attempt.title.removeprefix(" ".join(self.model_and_marking)).strip()

    @property
    def seed(self) -> int | None:
        """Its training seed. An n-gram model has none."""
        return self.attempt.settings.get("seed")

    @property
    def all_but_seed(self) -> str:
        """A value that is equal for models that differ only in their training seed."""
        settings = {key: value for key, value in self.attempt.settings.items() if key != "seed"}
        return json.dumps([settings, self.attempt.inputs], sort_keys=True)

    def title_without(self, key: str) -> str:
        """Return its title, less one of the searched settings that it may show."""
        shown = f"{key}={self.attempt.settings.get(key)}"
        return " ".join(word for word in self.attempt.title.split() if word != shown)

    @property
    def status(self) -> Status:
        """How its training stands. Only a manifest makes it finished."""
        if self.manifest:
            return "finished"
        return "killed" if self.attempt.status == "finished" else self.attempt.status

    @property
    def finished_at(self) -> float:
        """When its training was finished, or 0."""
        return self.manifest.finished if self.manifest else 0

    @property
    def summary(self) -> dict[str, Any]:
        """Its size, steps and best validation loss, once it is finished."""
        return self.manifest.summary if self.manifest else {}

    @property
    def spec(self) -> ModelSpec:
        """Its model's spec. A model that is not registered in this process is an InputError."""
        if not is_model(name := self.model_and_marking[0]):
            raise InputError(
                storage.redacted(self.folder),
                f"holds the model {quoted(name)}, which is not registered in this process",
                "Install the package that adds it, or register it with register_model",
            )
        return spec_of(name)

    @property
    def is_causal(self) -> bool:
        return self.spec.family == "causal"

    @cached_property
    def tokens(self) -> Manifest | None:
        """The stage of the tokens that it was trained on."""
        return find_stage(self.output, layout.TOKENS, self.attempt.inputs["tokens"])

    @property
    def lexicon_key(self) -> str | None:
        return self.tokens.inputs.get("lexicon") if self.tokens else None

    @property
    def corpus_key(self) -> str | None:
        return self.tokens.inputs.get("corpus") if self.tokens else None

    @cached_property
    def lexicon(self) -> Manifest | None:
        """The stage of the lexicon that its tokens were made with."""
        return find_stage(self.output, layout.LEXICONS, self.lexicon_key)

    @cached_property
    def corpus(self) -> Manifest | None:
        """The stage of the sentences that its tokens were made from."""
        return find_stage(self.output, layout.SENTENCES, self.corpus_key)

    @cached_property
    def scores(self) -> dict[str, Manifest]:
        """The stages of its scores, by split. Of several texts of one name, the last one scored."""
        found = finished_stages(self.folder, layout.SCORES) if self.manifest else []
        return {stage.name: stage for stage in found}

    @cached_property
    def rescoring(self) -> Manifest | None:
        """The stage of the n-best lists that it rescored last."""
        found = finished_stages(self.folder, layout.RESCORING) if self.manifest else []
        return found[-1] if found else None

    @property
    def evaluations(self) -> list[Manifest]:
        """The stages of its scores and of its rescoring."""
        return list(filter(None, [*self.scores.values(), self.rescoring]))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every setting that determines it, with the defaults that its manifest leaves out."""
        settings = dict(self.corpus.settings) if self.corpus else {}
        if self.lexicon:
            settings |= self.lexicon.settings | {"subwords.method": self.lexicon.name}
        settings |= self.spec.settings().stored()
        if self.spec.parts:
            of_network, of_ngram = (spec_of(part).settings().stored() for part in self.spec.parts)
            settings |= of_network | {f"ngram.{key}": value for key, value in of_ngram.items()}
        if "init" in self.attempt.inputs:  # its fingerprint, since a path can change
            settings["init"] = self.attempt.inputs["init"]
        return settings | self.attempt.settings

    @cached_property
    def curve(self) -> list[Metrics]:
        """Its learning curve so far, with the losses that `per_word` adds."""
        return self.per_word(read_curve(self.folder) if self.manifest else self.attempt.curve)

    def per_word(self, points: Iterable[Metrics]) -> list[Metrics]:
        """Add a causal model's validation loss per word, which compares across lexicons."""
        if not (self.is_causal and self.corpus and self.tokens):
            return list(points)
        ends, words = (self.corpus.summary[f"validation_{x}"] for x in ("sentences", "words"))
        scale = (self.tokens.summary["validation_tokens"] + ends) / (words + ends)
        return [x | {WORD_LOSS: x[TOKEN_LOSS] * scale} if TOKEN_LOSS in x else x for x in points]

    @property
    def ranked_by(self) -> str:
        """The metric of its curve by which it is ranked in its comparison group."""
        return WORD_LOSS if self.is_causal and self.corpus else TOKEN_LOSS

    @property
    def best_loss(self) -> float | None:
        """The lowest `ranked_by` so far."""
        return min((x[self.ranked_by] for x in self.curve if self.ranked_by in x), default=None)

    @property
    def comparison_group(self) -> tuple[str, ...]:
        """A value that is equal for models whose `ranked_by` compares."""
        corpus_key = self.corpus_key if self.corpus else None
        return comparison_group(self.settings, corpus_key, self.attempt.inputs["tokens"])


def models_in(output: str, name: str = "") -> list[ModelRun]:
    """Read an output folder's models, or only those whose stages have this name."""
    folders = storage.names(storage.join(output, layout.MODELS))
    paths = [f"{layout.MODELS}/{x}" for x in folders if not name or layout.name_in(x) == name]
    return list(filter(None, (ModelRun.at(output, path) for path in paths)))
