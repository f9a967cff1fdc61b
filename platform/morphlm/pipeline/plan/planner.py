"""Turning a recipe into its stages. Inputs are checked here, before any machine is asked for."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.models.description import Description
from morphlm.models.hf.hub import HubModel
from morphlm.models.registry import spec_of
from morphlm.models.spec import ModelSettings
from morphlm.pipeline.plan.baselines import Baseline
from morphlm.pipeline.plan.naming import settings_for_key
from morphlm.pipeline.plan.rescoring_lists import RescoringLists
from morphlm.pipeline.plan.texts import Text, role_of, settings_of
from morphlm.pipeline.plan.warm_start import PretrainedModel, warm_start
from morphlm.scoring.measures import default_measure
from morphlm.settings import MarkingName, Recipe
from morphlm.store import attempt, layout, manifest
from morphlm.store.lookup import find_model, split_output
from morphlm.store.model_run import ModelRun
from morphlm.store.stages import InputFile, Stage
from morphlm.subwords.learning.existing import check_lexicon
from morphlm.subwords.markings import MARKINGS
from morphlm.text.normalization import load_settings


@dataclass(frozen=True)
class Arm:
    """One model under one marking and seed, with its settings and its stages."""

    description: Description
    settings: ModelSettings
    tokens: Stage
    model_stage: Stage
    scores: dict[str, tuple[Stage, Stage]]
    """For each split, the stage of its sentences and the stage of their scores."""
    init: str | None = None
    """A model folder whose weights training starts from."""
    label: str = ""
    """What sets it apart from a sweep's other trials, or from a run's other seeds."""
    rescoring: Stage | None = None
    seeds: tuple[int, ...] = ()
    """The run's seeds, if it is trained with several."""
    parts: tuple["Arm", ...] = ()
    """The network and the n-gram model that it interpolates, if it does."""

    @property
    def title(self) -> str:
        return f"{self.description.model} {self.description.marking} {self.label}".rstrip()

    @property
    def seed(self) -> int:
        """A network's training seed."""
        return int(self.model_stage.settings["seed"])

    @property
    def is_neural(self) -> bool:
        return self.description.spec.is_neural

    @property
    def is_network(self) -> bool:
        return self.description.spec.is_network

    @property
    def measure(self) -> str:
        return default_measure(self.settings.family).name

    def model_run(self) -> ModelRun | None:
        """Return the output folder's record of the model, if its training has begun."""
        return ModelRun.at(self.model_stage.output, self.model_stage.path)

    def has_another_network(self) -> bool:
        """Tell whether it is an interpolation whose network has since been deleted or retrained.

        A stage's name covers the settings, but on a GPU or in minutes they do not fix the weights.
        """
        if not self.parts or not (own := manifest.find_manifest(self.model_stage.folder)):
            return False
        if not (network := manifest.find_manifest(self.parts[0].model_stage.folder)):
            return not self.parts[0].model_stage.is_damaged()  # a repair keeps the weights
        # An older release's manifest has no hashes.
        return len({x.sha256[layout.WEIGHTS] for x in (own, network) if x.sha256}) > 1

    def unscored(self) -> list[str]:
        """Return the splits that are still to be scored."""
        return [split for split, (_, stage) in self.scores.items() if not stage.is_finished()]

    def is_done(self) -> bool:
        """Tell whether every split is scored, and the n-best lists, if any, are rescored."""
        return not self.unscored() and (not self.rescoring or self.rescoring.is_finished())


@dataclass(frozen=True)
class Plan:
    """Every stage that a recipe needs, whether finished or not."""

    recipe: Recipe
    """With all that `init` decides filled in."""
    output: str
    texts: list[Text]
    """The corpus, then the test texts."""
    given_lexicon: InputFile | None
    lexicon: Stage
    tokens: dict[MarkingName, Stage]
    marked_text: dict[MarkingName, Stage]
    statistics: Stage
    arms: list[Arm]
    rescoring_lists: RescoringLists | None
    baselines: list[Baseline]

    @property
    def corpus(self) -> Text:
        return self.texts[0]

    @property
    def lexicon_title(self) -> str:
        return "read lexicon" if self.given_lexicon else "learn morphs"

    def is_prepared(self) -> bool:
        """Tell whether every stage before training is finished."""
        return all(stage.is_finished() for _, stage in self.preparation())

    def preparation(self) -> Iterator[tuple[str, Stage]]:
        """Yield the stages before training, in order, each with its title."""
        for text in self.texts:
            yield f"read {text.key}", text.stage
        yield self.lexicon_title, self.lexicon
        for marking, stage in self.tokens.items():
            yield f"segment {marking}", stage
        for marking, stage in self.marked_text.items():
            yield f"write text {marking}", stage
        yield "statistics", self.statistics

    def baseline_stages(self) -> Iterator[tuple[str, Stage]]:
        """Yield the stages of the baselines' scores, each with its title."""
        for baseline in self.baselines:
            for split, (_, stage) in baseline.scores.items():
                yield f"score {baseline.title} {split}", stage

    def stages(self, *, scores: bool = True) -> Iterator[tuple[str, Stage]]:
        """Yield all the stages, in order, each with its title."""
        yield from self.preparation()
        yield from self.baseline_stages() if scores else ()
        for arm in self.arms:
            yield f"train {arm.title}", arm.model_stage
            for split, (_, stage) in arm.scores.items() if scores else ():
                yield f"score {arm.title} {split}", stage
            if scores and arm.rescoring:
                yield f"rescore {arm.title}", arm.rescoring

    def other_seeds(self, arm: Arm) -> list[Arm]:
        """Return the arms that differ from one only in their seed."""
        return [x for x in self.arms if x.description == arm.description and x.title != arm.title]

    def describe(self, *, scores: bool = True) -> str:
        """Return a line for each stage that says what a run will do with it."""
        stale = {arm.model_stage.path for arm in self.arms if arm.has_another_network()}
        lines = describe_stages(self.stages(scores=scores), stale=stale)
        if self.recipe.context == "stream" and not all(arm.is_neural for arm in self.arms):
            lines += "\nngram takes each sentence alone, so it does not compare with context=stream"
        return lines


def describe_stages(
    stages: Iterable[tuple[str, Stage]], sweep_key: str | None = None, stale: Container[str] = ()
) -> str:
    """Return a line for each stage: reused, resumed, repaired or new, and what changed.

    `stale` has the paths of the interpolations that are made again.
    """
    states = [
        (title, "new (another network)" if (x.inside or x).path in stale else _state(x, sweep_key))
        for title, x in stages
    ]
    width = max(37, *(len(title) for title, _ in states))
    return "\n".join(f"{title:<{width}} {state}" for title, state in states)


def _state(stage: Stage, sweep_key: str | None) -> str:
    if stage.is_damaged():
        files = ", ".join(stage.damaged_files()[:3] or [layout.MANIFEST_FILE])
        state = "repaired" if stage.kind == layout.MODELS else "new"
        return f"{state} ({files} changed or missing)"
    is_whole = bool(manifest.find_manifest(stage.folder))
    if stage.is_finished() or (is_whole and stage.inside and stage.inside.is_damaged()):
        return "reused"
    begun = attempt.Attempt.load(stage.folder) if sweep_key else None
    if begun and (begun.status, begun.sweep) == ("stopped", sweep_key):
        return "stopped"
    if storage.names(storage.join(stage.folder, layout.CHECKPOINTS)):
        return "resumed"
    changes = "; ".join(stage.changes())
    return f"new ({changes})" if changes else "new"


class Inputs:
    """A cache of the inputs that planning reads, so that a sweep's many plans read each once."""

    def __init__(self) -> None:
        self._texts: dict[str, Text] = {}
        self._open_pretrained, self._find_model = cache(PretrainedModel.open), cache(find_model)
        self.baseline = cache(HubModel.find)
        self._rescoring_lists: RescoringLists | None = None

    def rescoring_lists(self, recipe: Recipe) -> RescoringLists | None:
        """Return the recipe's n-best lists, if it has any."""
        if recipe.nbest_dev and not recipe.nbest:
            raise InputError("nbest_dev", "is only to tune on", "Set nbest too, to be held out")
        if recipe.nbest and not self._rescoring_lists:
            self._rescoring_lists = RescoringLists.of(recipe)
        return self._rescoring_lists

    def text(self, recipe: Recipe, output: str, key: str) -> Text:
        """Return one of the recipe's texts, with its files found and fingerprinted."""
        name = repr((key, recipe.texts[key], settings_of(recipe, role_of(key))))
        if name not in self._texts:
            self._texts[name] = Text.of(recipe, output, key)
        return self._texts[name]

    def with_warm_start(self, recipe: Recipe) -> tuple[Recipe, PretrainedModel | None]:
        """Return the recipe as it will run, and the model that `init` names, if any."""
        for key, neural in (("init", True), ("lexicon", None)):
            given = getattr(recipe, key)
            if given and (folder := self._find_model(given, neural)) != given:
                source, _ = split_output(given)
                if source and storage.resolved(source) == storage.resolved(recipe.output):
                    raise InputError(
                        f"{key}={storage.redacted(given)}",
                        "is this run's own output, and would mean another model once the run "
                        "has ended",
                        f"Set another output, or {key}={storage.redacted(folder)}",
                    )
                recipe = recipe.model_copy(update={key: folder})
        if not recipe.init:
            return recipe, None
        pretrained = self._open_pretrained(recipe.init)
        return warm_start(recipe, pretrained), pretrained


def make_plan(recipe: Recipe, *, train: bool = True, inputs: Inputs | None = None) -> Plan:
    """Check a recipe's inputs, and name its stages. Without `train`, plan only preparation."""
    if not recipe.corpus:
        raise InputError("corpus", "is not set", "Add corpus=PATH: a file, a folder or a glob")
    reader = inputs or Inputs()
    recipe, pretrained = reader.with_warm_start(recipe)
    output = storage.absolute(recipe.output)
    if storage.exists(output) and not storage.is_folder(output):
        raise InputError(storage.redacted(recipe.output), "is a file", "Set output to a folder")
    outside = [reader.baseline(name) for name in recipe.baselines if train]
    texts = [reader.text(recipe, output, key) for key in recipe.texts]
    in_corpus = set(texts[0].stage.inputs["corpus"])
    for file in (file for text in texts[1:] for file in text.files):
        if file.fingerprint in in_corpus:
            name = storage.redacted(file.location)
            console.warn(f"{name} is both test text and part of the corpus")
    corpus = texts[0].stage

    given, lexicon = _lexicon(recipe, corpus)
    keys: dict[str, Any] = {"corpus": corpus.key, "lexicon": lexicon.key}
    tokens = {
        marking: Stage(output, layout.TOKENS, MARKINGS[marking].slug, {"marking": marking}, keys)
        for marking in recipe.markings
    }
    keys = {text.key: text.stage.key for text in texts} | {"lexicon": lexicon.key}
    marked_text = {
        marking: Stage(output, layout.MARKED_TEXT, stage.name, stage.settings, keys)
        for marking, stage in tokens.items()
        if recipe.marked_text
    }
    keys = keys | {"tokens": sorted(stage.key for stage in tokens.values())}
    statistics = Stage(output, layout.STATISTICS, "corpus", {}, keys)
    rescoring_lists = reader.rescoring_lists(recipe) if train else None
    arms = [
        _arm(recipe, model, seed, tokens[marking], texts, pretrained, rescoring_lists)
        for model in (recipe.models if train else ())
        for marking in recipe.markings
        for seed in (recipe.training_seeds if spec_of(model).is_neural else [None])
    ]
    baselines = [Baseline.of(model, texts) for model in {x.name: x for x in outside}.values()]
    stages = lexicon, tokens, marked_text, statistics
    return Plan(recipe, output, texts, given, *stages, arms, rescoring_lists, baselines)


def _lexicon(recipe: Recipe, corpus: Stage) -> tuple[InputFile | None, Stage]:
    """Return the given lexicon's file, if there is one, and the lexicon's stage."""
    inputs = {"corpus": corpus.key}
    if not recipe.lexicon:
        settings = recipe.model_dump(include={"subwords", "data_seed"})
        method = settings["subwords"].pop("method")  # it is the stage's name
        if method != "morfessor":
            del settings["subwords"]["trainer"]
        return None, Stage(corpus.output, layout.LEXICONS, method, settings, inputs)
    if unused := recipe.subwords.model_dump(exclude_defaults=True):
        console.note(f"not used with lexicon=: {', '.join(f'subwords.{key}' for key in unused)}")
    given = InputFile.of(check_lexicon(recipe.lexicon))
    if storage.is_folder(recipe.lexicon) and load_settings(recipe.lexicon) != recipe.normalize:
        name, its = storage.redacted(recipe.lexicon), load_settings(recipe.lexicon)
        keys = ", ".join(its.differences(recipe.normalize))
        console.warn(
            f"{name} was learned with other normalisation steps than this recipe's: {keys}"
        )
    inputs["lexicon"] = given.fingerprint
    # A given lexicon gains the corpus's characters. A model's cannot: that would move its ids.
    name = "model" if recipe.init else "given"
    return given, Stage(corpus.output, layout.LEXICONS, name, {}, inputs)


def _arm(
    recipe: Recipe,
    model: str,
    seed: int | None,
    tokens: Stage,
    texts: list[Text],
    pretrained: PretrainedModel | None,
    rescoring_lists: RescoringLists | None,
) -> Arm:
    output, marking = tokens.output, tokens.settings["marking"]
    network = recipe.network(model, marking)
    is_neural = spec_of(model).is_neural
    context = recipe.context if network.family == "causal" and is_neural else "sentence"
    settings: dict[str, Any] = {"model": model, "marking": marking, "context": context}
    settings |= ({"seed": seed} if is_neural else {}) | settings_for_key(network)
    parts = tuple(
        _arm(recipe, part, seed, tokens, texts, pretrained, rescoring_lists)
        for part in spec_of(model).parts
    )
    if parts:  # their settings and not their keys, so that seeds differ in nothing else
        of_network, of_ngram = (part.settings for part in parts)
        settings |= settings_for_key(of_network) | settings_for_key(of_ngram, "ngram.")
    name, inputs, init = f"{model}-{tokens.name}", {"tokens": tokens.key}, None
    if pretrained:
        inputs["init"], init = pretrained.fingerprint, pretrained.folder
    stage = Stage(output, layout.MODELS, name, settings, inputs, untracked=layout.MODEL_UNTRACKED)
    # Scores lie inside their model's folder: trained again, it need not have the same weights.
    scores = {}
    for text in texts:
        split, of_text = text.held_out, {"text": text.stage.key}
        scores[split] = text.stage, Stage(output, layout.SCORES, split, {}, of_text, inside=stage)
    description = Description(model=model, marking=marking, context=context)
    rescoring = rescoring_lists.stage(stage) if rescoring_lists else None
    seeds = recipe.seeds if is_neural and len(recipe.seeds) > 1 else ()
    label = f"seed={seed}" if seeds else ""
    return Arm(description, network, tokens, stage, scores, init, label, rescoring, seeds, parts)
