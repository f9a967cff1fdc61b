"""From a recipe's search space to its trials, checked before any machine is asked for."""

import hashlib
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

from morphlm import storage
from morphlm.errors import InputError
from morphlm.models.registry import model_names
from morphlm.pipeline.plan.planner import Arm, Inputs, Plan, describe_stages, make_plan
from morphlm.recipe import Layers, space
from morphlm.recipe.keys import without_marking
from morphlm.recipe.space import Dimension, Range
from morphlm.settings import Recipe
from morphlm.store import layout, output_record
from morphlm.store.comparison import comparison_group, grouped

_MAX_TRIALS = 10_000
_COMBINATIONS_TRIED = 200
_TRIED_IN_FULL = ("models", "markings")
_OF_TRAINING = ("train", "seed", "context")


@dataclass(frozen=True)
class Trial:
    """One model under one marking, with one value of each searched key."""

    plan: Plan
    arm: Arm
    values: dict[str, Any]

    @property
    def key(self) -> str:
        return self.arm.model_stage.key

    @property
    def model_and_marking(self) -> tuple[str, str]:
        return self.arm.description.model, self.arm.description.marking

    @property
    def group(self) -> tuple[str, ...]:
        """Return a value that is equal for the trials that are ranked together."""
        keys = self.plan.corpus.stage.key, self.arm.tokens.key
        return *self.model_and_marking, *comparison_group(self.arm.model_stage.settings, *keys)

    @property
    def recipe(self) -> Recipe:
        """Return the recipe that `morphlm run` turns into this very model."""
        model, marking = self.model_and_marking
        alone = {"models": (model,), "markings": (marking,), "search": {}}
        return self.plan.recipe.model_copy(update=alone)

    def best_loss(self) -> float:
        """Return its lowest validation loss so far, in the unit by which its group is ranked."""
        model = self.arm.model_run()
        return math.inf if model is None or model.best_loss is None else model.best_loss

    def labelled(self, keys: list[str]) -> "Trial":
        """Return the trial with its values of these keys in its title."""
        words = []
        for key in keys:
            first, _, rest = key.partition(".")
            name = (rest if first in model_names() else key).removeprefix("train.")
            value = self.values[key]
            words.append(f"{name}={'null' if value is None else stored_text(value)}")
        return replace(self, arm=replace(self.arm, label=" ".join(words)))


class _Planner:
    """Plans the trials of any values. It reads each input, and plans each choice, only once."""

    def __init__(self, layers: Layers) -> None:
        self.layers, self._inputs = layers, Inputs()
        self._plans: dict[str, Plan] = {}

    def trials(self, values: dict[str, Any]) -> list[Trial]:
        if (name := repr(values)) not in self._plans:
            self._plans[name] = make_plan(self.layers.recipe(values), inputs=self._inputs)
        plan = self._plans[name]
        if mixed := [arm.description.model for arm in plan.arms if arm.parts]:
            remedy = "Search its parts, then give it and their best settings to `morphlm run`"
            raise InputError(f"model {mixed[0]}", "has nothing of its own to search", remedy)
        return [Trial(plan, arm, values) for arm in plan.arms]


class Study:
    """The space that Optuna searches for one model under one marking, and its trials so far."""

    def __init__(self, first: Trial, planner: _Planner) -> None:
        """Check the space. `first` is the trial with the first values that go together."""
        self.first, self._planner, recipe = first, planner, first.plan.recipe
        self.space = {
            key: x for key, x in recipe.search.items() if _is_searched_for(key, first.arm)
        }
        self.trials: list[Trial] = []
        self.size = int(min(recipe.sweep.samples, math.prod(map(space.count, self.space.values()))))
        self.is_exhausted = False
        """Whether no new trial could be found, although there are fewer than `size`."""
        dimensions = sorted((key, stored_text(x)) for key, x in self.space.items())
        self.key = _digest([first.key, dimensions, recipe.sweep.seed])

        grid = {key: (value,) for key, value in first.values.items()} | _grid(self.space)
        for key in self.space:
            for value in grid[key]:
                self.trial(_first_valid(planner.layers, grid | {key: (value,)}), key)
        of_corpus = {key: x for key, x in self.space.items() if _changes_corpus(key)}
        for key in (key for key, x in of_corpus.items() if isinstance(x, Range)):
            cause = "changes the prepared corpus, so Optuna needs a list of its values"
            raise InputError(f"search.{key}", cause, "Give a list, as in [0.01,0.1]")
        self.plans = [self.trial(values).plan for values in space.choices(of_corpus, 1, 0)]
        """One plan for each way of preparing the corpus."""

    @property
    def unproposed(self) -> int:
        return 0 if self.is_exhausted else self.size - len(self.trials)

    def trial(self, values: Mapping[str, Any], key_for_error: str = "") -> Trial:
        """Plan the trial that has these values. It must compare with the study's others."""
        for trial in self._planner.trials({**self.first.values, **values}):
            if trial.group == self.first.group:
                return trial.labelled(list(self.space))
        raise InputError(
            f"search.{key_for_error}" if key_for_error else "search",
            f"changes what {self.first.arm.title}'s loss measures, so Optuna cannot compare trials",
            "Give it one value, leave out that model, or use sweep.algorithm=random",
        )

    def add(self, values: Mapping[str, Any]) -> Trial | None:
        """Add the trial that has these values, unless it is a repeat or they do not go together."""
        try:
            self._planner.layers.recipe({**self.first.values, **values})
        except InputError:  # such as a width that is not a multiple of the heads
            return None
        trial = self.trial(values)
        if any(other.key == trial.key for other in self.trials):
            return None
        self.trials.append(trial)
        return trial

    def to_optuna(self, trial: Trial) -> dict[str, Any]:
        """Return a trial's values for Optuna and `output.json`. One from a list becomes text."""
        return {
            key: trial.values[key]
            if isinstance(dimension, Range)
            else stored_text(trial.values[key])
            for key, dimension in self.space.items()
        }

    def from_optuna(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Undo `to_optuna`, and round as the random draws are rounded."""
        return {
            key: dimension.rounded(params[key])
            if isinstance(dimension, Range)
            else {stored_text(value): value for value in dimension}[params[key]]
            for key, dimension in self.space.items()
        }


@dataclass(frozen=True)
class Sweep:
    """A sweep's trials: all drawn in advance, or else those that its studies have so far."""

    recipe: Recipe
    drawn: list[Trial] = field(default_factory=list)
    studies: list[Study] = field(default_factory=list)

    @property
    def trials(self) -> list[Trial]:
        return self.drawn + [trial for study in self.studies for trial in study.trials]

    @property
    def unproposed(self) -> int:
        """Count the trials that Optuna has yet to propose."""
        return sum(study.unproposed for study in self.studies)

    @cached_property
    def plans(self) -> list[Plan]:
        """Return a plan for each way in which the corpus is prepared."""
        plans = [x.plan for x in self.drawn] + [x for study in self.studies for x in study.plans]
        return list({plan.statistics.key: plan for plan in plans}.values())

    @property
    def output(self) -> str:
        return self.plans[0].output

    @cached_property
    def key(self) -> str:
        """Hash the trials and ASHA's settings. A stopped trial stays so while this is unchanged."""
        names = ["seed", "asha", "grace", "reduction"]
        names = names if self.studies else ["samples", *names]
        settings = {name: getattr(self.recipe.sweep, name) for name in names}
        return _digest([sorted(x.key for x in self.studies or self.drawn), settings])

    def is_undecided(self, trial: Trial) -> bool:
        """Tell whether a trial has neither finished nor been stopped. A failure may be cured."""
        model = trial.arm.model_run()
        is_stopped = model and model.status == "stopped" and model.attempt.sweep == self.key
        return not (is_stopped or trial.arm.model_stage.is_finished())

    def describe(self) -> str:
        """Say of each stage whether it is new, reused, resumed or stopped."""
        shared = {x.path: (title, x) for plan in self.plans for title, x in plan.preparation()}
        trained = [(f"train {trial.arm.title}", trial.arm.model_stage) for trial in self.trials]
        scored = self.plans[0].baseline_stages()
        lines = [describe_stages([*shared.values(), *scored, *trained], self.key)]
        lines += [
            f"train {study.first.arm.title}: {study.unproposed} more, as Optuna proposes them"
            for study in self.studies
            if study.unproposed
        ]
        return "\n".join(lines)

    def load_proposals(self) -> None:
        """Give the studies the trials that were proposed before. A damaged one is passed over."""
        for study, proposals in self._stored_proposals().items():
            for params in proposals:
                if params is None:
                    study.is_exhausted = True
                elif len(study.trials) < study.size:
                    with suppress(KeyError, TypeError, ValueError):
                        study.add(study.from_optuna(params))

    def save_trials(self) -> None:
        """List the trials in `output.json`, with each study's proposals and a null for its end."""
        changes: dict[str, Any] = {"trials": [trial.arm.model_stage.path for trial in self.trials]}
        for study, stored in self._stored_proposals().items():
            new = [*map(study.to_optuna, study.trials), *([None] if study.is_exhausted else [])]
            changes[f"study-{study.key}"] = stored + [x for x in new if x not in stored]
        output_record.update_output_record(self.output, **changes)

    def _stored_proposals(self) -> dict[Study, list[Any]]:
        stored = {}
        if self.studies and storage.exists(storage.join(self.output, layout.OUTPUT_RECORD_FILE)):
            with suppress(storage.DamagedFile):  # the repair will set it aside
                stored = output_record.read_output_record(self.output)
        found = {study: stored.get(f"study-{study.key}") for study in self.studies}
        return {study: x if isinstance(x, list) else [] for study, x in found.items()}


def make_sweep(layers: Layers) -> Sweep:
    """Plan a recipe's sweep. Searching `bert.*` adds no trials of Transformer-XL."""
    recipe, planner = layers.recipe(), _Planner(layers)
    if len(recipe.seeds) > 1:
        remedy = f"Search with one seed, then give seeds to `morphlm run OUTPUT/{layout.BEST}/…`"
        raise InputError("seeds", "would have a sweep choose the luckiest seed", remedy)
    searched, samples = recipe.search, recipe.sweep.samples
    is_random = recipe.sweep.algorithm == "random"
    if (size := space.size_of(searched, samples) if is_random else samples) > _MAX_TRIALS:
        cause = f"has {size:,} combinations, and the limit is {_MAX_TRIALS:,}"
        raise InputError("search", cause, "Shorten its lists, or lower sweep.samples")
    if not is_random:
        first = _first_valid(layers, _grid(searched))
        searched = {k: x if k in _TRIED_IN_FULL else (first[k],) for k, x in searched.items()}
    unique: dict[str, Trial] = {}
    for values in space.choices(searched, samples, recipe.sweep.seed):
        for trial in planner.trials(values):
            unique.setdefault(trial.key, trial)
    by_arm = grouped(unique.values(), lambda trial: trial.model_and_marking)
    if is_random:
        return Sweep(recipe, [trial for trials in by_arm for trial in _labelled(trials)])
    sweep = Sweep(recipe, studies=[Study(trials[0], planner) for trials in by_arm])
    sweep.load_proposals()
    return sweep


def _labelled(trials: list[Trial]) -> list[Trial]:
    """Label one model and marking's trials with the searched keys that set them apart."""
    varied = [
        key
        for key, value in trials[0].values.items()
        if key not in _TRIED_IN_FULL and any(trial.values[key] != value for trial in trials)
    ]
    return [trial.labelled(varied) for trial in trials]


def _is_searched_for(key: str, arm: Arm) -> bool:
    """Tell whether Optuna should vary a key for this model and marking."""
    plain, marking = without_marking(key)
    if (group := plain.partition(".")[0]) in model_names():
        return group == arm.description.model and marking in (None, arm.description.marking)
    if not arm.is_neural and group in _OF_TRAINING:
        return False
    return key not in _TRIED_IN_FULL and not (key == "context" and arm.description.is_masked)


def _changes_corpus(key: str) -> bool:
    return key.partition(".")[0] not in (*model_names(), *_OF_TRAINING)


def _grid(dimensions: Mapping[str, Dimension]) -> dict[str, tuple[Any, ...]]:
    """Return each list's values, and each range's ends."""
    return {key: x.ends if isinstance(x, Range) else x for key, x in dimensions.items()}


def _first_valid(layers: Layers, grid: Mapping[str, Dimension]) -> dict[str, Any]:
    """Find the first combination that makes a valid recipe, or else raise the first one's error."""
    errors = []
    for values in islice(space.choices(grid, 1, 0), _COMBINATIONS_TRIED):
        try:
            layers.recipe(values)
        except InputError as error:
            errors.append(error)
        else:
            return values
    raise errors[0]


def stored_text(value: Any) -> str:
    """Spell a value, or a dimension, without the secrets in any URI."""
    if isinstance(value, tuple):
        return " ".join(map(stored_text, value))
    return storage.redacted(str(value))


def _digest(parts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
