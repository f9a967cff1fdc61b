"""A recipe's keys, with their types and defaults. `docs/recipes.md` describes them.

Each model's own keys are in its `spec.py`. A new network or training key needs only its line,
and its default must do what was done without it. It is part of a model stage's name unless its
type is wrapped in `Operational`.
"""

import codecs
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    WrapValidator,
    model_validator,
)

from morphlm.languages import canonical

if TYPE_CHECKING:
    from morphlm.models.spec import ModelSettings

MarkingName = Literal["+m+", "+m", "m+", "<w>"]
InputMarking = Literal[
    MarkingName, "subword-nmt", "@@", "sentencepiece", "▁", "wordpiece", "##", "none"
]
PIECE_MARKS = {"subword-nmt": "@@", "sentencepiece": "▁", "wordpiece": "##"}
"""Other tools' markings, which only input can have. The tool's name or its mark selects one."""
InputFormat = Literal["text", "vrt", "xml", "conllu", "jsonl", "csv", "tsv", "wikiextractor"]
Method = Literal["morfessor", "bpe", "unigram"]
Trainer = Literal["compiled", "reference"]
Counting = Literal["token", "log", "type"]
Context = Literal["sentence", "stream"]
Masking = Literal["token", "word", "right", "morph"]
ExportFormat = Literal["arpa", "kaldi"]
Unit = Literal["token", "word"]
Missing = Literal["error", "count", "skip"]
Family = Literal["causal", "masked"]
Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]

MARKING_NAMES: tuple[MarkingName, ...] = get_args(MarkingName)
BUDGETS = ("steps", "epochs", "minutes")
_STEPS = 1000
SPLITTING_LANGUAGE = "fi"  # where none is named

OPERATIONAL = "operational"
_T = TypeVar("_T")
Operational = Annotated[_T, OPERATIONAL]
"""A key that says where or how the work is done, not what comes of it. It is in no stage's name."""


def tool_of(marking: str | None) -> str | None:
    """Return the tool's name for a marking given by its mark, such as `@@`, or else the marking."""
    return next((tool for tool, mark in PIECE_MARKS.items() if mark == marking), marking)


GivenMarking = Annotated[InputMarking | None, AfterValidator(tool_of)]


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    items = value if isinstance(value, list | tuple) else [value]
    return [_as_text(item) for item in items]


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_names(value: Any) -> list[Any]:
    if not (items := _as_items(value)):
        raise ValueError("the list is empty")
    return list(dict.fromkeys(str(item).strip() for item in items))


def _as_items(value: Any) -> list[Any]:
    items = value.split(",") if isinstance(value, str) else _as_list(value)
    return [item.strip() if isinstance(item, str) else item for item in items]


def _without_repeats(items: tuple[_T, ...]) -> tuple[_T, ...]:
    return tuple(dict.fromkeys(items))


def _as_words(value: Any) -> list[str]:
    """Split at commas and spaces. Their order and letter case mean nothing."""
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    items = list(value) if is_several else _as_list(value)
    if not all(isinstance(item, str) for item in items):
        raise ValueError("it should be words, in quotes if they look like numbers or booleans")
    return sorted({*" ".join(items).lower().replace(",", " ").split()})


def _as_range(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) != 2:
        raise ValueError("it should be a number or [MIN,MAX]")
    return value if isinstance(value, list | tuple) else (value, value)


def _in_order(bounds: tuple[int, int]) -> tuple[int, int]:
    if bounds[0] > bounds[1]:
        raise ValueError("MIN should not exceed MAX")
    return bounds


def _as_encoding(name: str) -> str:
    try:
        is_wide = codecs.lookup(name).name.startswith(("utf-16", "utf-32"))
        if is_wide or b"<a>\r\n".decode(name, "replace") == "<a>\r\n":
            return name
    except (LookupError, ValueError):
        pass
    raise ValueError("it should be an encoding that extends ASCII, such as iso-8859-15 or cp850")


def _as_splitting_language(tag: str) -> str:
    """Keep a bare code as it is written, known or not, since stages are named by it."""
    return tag if re.fullmatch("[a-z]{2,3}", tag) else canonical(tag)


def _auto_or_bool(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValueError:  # pydantic would complain once for each member of the union
        raise ValueError("it should be auto, true or false") from None


def _as_label(value: Any) -> Any:
    return str(value) if isinstance(value, int) else value


Location = Annotated[str, Field(min_length=1), BeforeValidator(_as_text)]
Locations = Annotated[tuple[Location, ...], BeforeValidator(_as_list)]
Several = Annotated[tuple[_T, ...], BeforeValidator(_as_items), AfterValidator(_without_repeats)]
Words = Annotated[tuple[str, ...], BeforeValidator(_as_words)]
Bounds = Annotated[
    tuple[PositiveInt, PositiveInt], BeforeValidator(_as_range), AfterValidator(_in_order)
]
AutoOrBool = Annotated[bool | Literal["auto"], WrapValidator(_auto_or_bool)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Settings(BaseModel):
    """A group of recipe keys. It is immutable, and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def determining(self, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
        """Yield the stored dotted key, the value and the default of all but operational keys."""
        for name, field in type(self).model_fields.items():
            key, value = f"{prefix}{field.alias or name}", getattr(self, name)
            if OPERATIONAL in field.metadata:
                continue
            if isinstance(value, Settings):
                yield from value.determining(f"{key}.")
            else:
                yield key, value, field.default


class InputSettings(Settings):
    """How to read a text: the keys under `corpus_input` and `test_input`."""

    format: InputFormat | None = None
    column: Annotated[str, Field(min_length=1), BeforeValidator(_as_label)] | None = None
    encoding: Annotated[str, AfterValidator(_as_encoding)] | None = None
    skip_bad_lines: bool = False
    split_sentences: bool = False
    wrapped: bool | None = None
    language: Annotated[str, AfterValidator(_as_splitting_language)] | None = None
    keep_ordinals: bool | None = None
    drop_duplicates: bool = False
    drop_digits: bool = False
    max_expansion: Operational[PositiveInt] = 250

    @model_validator(mode="after")
    def _unwrapping_is_for_splitting(self) -> Self:
        if self.wrapped and not self.split_sentences:
            raise ValueError("wrapped lines are joined only to be split into sentences")
        return self


class NormalizeSteps(Settings):
    """The five steps of normalisation, which every model folder records."""

    nfc: bool = True
    lowercase: bool = True
    remove_invisible: bool = True
    unify_punctuation: bool = True
    remove_punctuation: bool = True


class NormalizeSettings(NormalizeSteps):
    """How to normalise text: the keys under `normalize`."""

    language: Annotated[str, AfterValidator(canonical)] | None = None
    joiners_in_words: bool = False
    """Keep a word whole across invisible characters that stay. Setting `language` implies this."""

    def stored(self) -> dict[str, Any]:
        """Return the steps, and any other key that has left its default."""
        steps = self.model_dump(include=set(NormalizeSteps.model_fields))
        return steps | self.model_dump(exclude_defaults=True)

    def differences(self, other: Self) -> list[str]:
        """Return the arguments that would turn the other settings into these."""
        return [
            f"normalize.{key}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in self
            if value != getattr(other, key)
        ]


class SubwordSettings(Settings):
    """How to learn the lexicon: the keys under `subwords`."""

    method: Method = "morfessor"
    alpha: Annotated[float, Field(gt=0, le=1e6)] | None = None
    size: PositiveInt | None = None
    trainer: Trainer = "compiled"
    counting: Counting = "token"
    min_count: Annotated[int, Field(gt=0, lt=2**63)] = 1
    force_split: str = "-"

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if self.alpha and self.size:
            raise ValueError("alpha and size each decide the lexicon's size, so give only one")
        return self


class TrainSettings(Settings):
    """How to train: the keys under `train`.

    An alias is a key's older name. Either name sets the key, and `model_dump` gives the alias,
    because stages are named by it and MLflow has recorded it.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    steps: PositiveInt | None = _STEPS
    epochs: PositiveFloat | None = None
    minutes: PositiveFloat | None = None
    patience: PositiveInt | None = None
    batch_size: PositiveInt = Field(16, alias="rows")
    optimizer: Literal["adamw", "muon", "normuon"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    embedding_boost: PositiveFloat = 4.0
    morph_embeddings: bool = False
    beta2: Rate = 0.98
    schedule: Literal["linear", "cosine"] = "linear"
    warmup: Rate = 0.1
    hold: Rate = 0.0
    weight_decay: NonNegativeFloat = 0.01
    embedding_decay: NonNegativeFloat = 1.0
    max_grad_norm: PositiveFloat = Field(1.0, alias="clip")
    candidates: Annotated[int, Field(ge=16)] | None = None
    precision: Precision = "auto"
    validate_every: PositiveInt = 200
    checkpoint_every: Operational[PositiveInt] = 100
    checkpoint_minutes: Operational[PositiveFloat | None] = None
    log_every: Operational[PositiveInt] = 10
    micro_batch_size: Operational[PositiveInt | None] = Field(None, alias="rows_at_once")
    gradient_checkpointing: Operational[bool] = Field(False, alias="recompute")
    compile: Operational[AutoOrBool] = "auto"

    @property
    def bytes_per_value(self) -> int:
        """The size of an activation on a GPU."""
        return 4 if self.precision == "float32" else 2

    @model_validator(mode="before")
    @classmethod
    def _steps_by_default(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("steps") is not None:
            return values
        has_budget = any(values.get(budget) is not None for budget in BUDGETS)
        return values | {"steps": None if has_budget else _STEPS}

    @model_validator(mode="after")
    def _one_budget_with_room_to_decay(self) -> Self:
        if len(given := [budget for budget in BUDGETS if getattr(self, budget)]) > 1:
            raise ValueError(f"{' and '.join(given)} each say how long to train, so give only one")
        if self.warmup + self.hold >= 1:
            shares = f"warmup {self.warmup:g} and hold {self.hold:g}"
            raise ValueError(f"{shares} are shares of the budget, and should add up to less than 1")
        return self


class SweepSettings(Settings):
    """How a sweep proposes, runs and stops its trials: the keys under `sweep`."""

    algorithm: Literal["random", "optuna"] = "random"
    samples: PositiveInt = 4
    seed: Seed = 0
    at_once: PositiveInt | None = None
    """The stored spelling of `max_concurrent_trials`."""
    rank_by: Literal["loss", "morph"] = "loss"
    """What chooses the winner among a masked model's finished trials."""
    asha: bool = True
    grace: Annotated[float, Field(ge=0.001, lt=1)] = 0.25
    """The share of its budget at which a trial is first judged."""
    reduction: Annotated[float, Field(ge=1.1)] = 2.0
    """ASHA's reduction factor: one trial in so many goes on after each judgement."""


class Recipe(Settings):
    """A whole experiment, as `load_recipe` reads it from a file and arguments."""

    corpus: Locations = ()
    test: Locations = ()
    tests: dict[str, Locations] = {}
    """More test texts, by name. They are read as `test` is."""
    baselines: Several[Location] = ()
    corpus_marking: GivenMarking = None
    test_marking: GivenMarking = None
    lexicon: Location | None = None
    init: Location | None = None
    nbest: Location | None = None
    nbest_dev: Location | None = None
    nbest_marking: GivenMarking = None
    nbest_ref_marking: GivenMarking = None
    nbest_ref: Location | None = None
    nbest_dev_ref: Location | None = None
    nbest_fields: Annotated[str, Field(min_length=1)] | None = None
    nbest_words: Location | None = None
    nbest_missing: Missing = "error"
    nbest_normalize: bool = False
    nbest_ignore_tags: bool = False
    nbest_ignore: Words = ()
    nbest_groups: Location | None = None
    output: Operational[Location]
    marked_text: bool = False
    models: Annotated[tuple[str, ...], BeforeValidator(_as_names)] = ("transformer_xl", "bert")
    markings: Annotated[tuple[MarkingName, ...], BeforeValidator(_as_names)] = ("+m+", "+m")
    context: Context = "sentence"
    seed: Seed = 0
    seeds: Several[Seed] = ()
    """Takes the place of `seed`, if it has any."""
    data_seed: Seed = 0
    validation_fraction: Share = 0.01
    workers: Operational[Bounds] = (1, 1)
    cpus_per_worker: Operational[PositiveInt | None] = None
    device: Operational[Device] = "auto"
    max_cpus: Operational[PositiveInt | None] = None
    max_gpus: Operational[PositiveInt | None] = None
    max_hours: Operational[PositiveFloat | None] = None
    wait_seconds: Operational[PositiveFloat] = 900
    block_bytes: Operational[Annotated[int, Field(ge=1024, le=1 << 29)]] = 1 << 24
    tracking_uri: Operational[Location | None] = None
    dashboard: Operational[bool] = False
    corpus_input: InputSettings = InputSettings()
    test_input: InputSettings = InputSettings()
    normalize: NormalizeSettings = NormalizeSettings()
    subwords: SubwordSettings = SubwordSettings()
    train: TrainSettings = TrainSettings()
    sweep: Operational[SweepSettings] = SweepSettings()

    # `load_recipe` fills in the rest. It also checks `models`, since it knows the registry.
    networks: dict[str, Any] = Field({}, exclude=True)
    """The keys under each model's name, as a `ConfiguredModel`."""
    search: dict[str, Any] = Field({}, exclude=True)
    """The keys under `search`, in their stored spelling, each as a `space.Dimension`."""
    arguments: frozenset[str] = Field(frozenset(), exclude=True)
    """Not a recipe key: the keys that were given as arguments, and not in the file."""

    @property
    def training_seeds(self) -> tuple[int, ...]:
        """The seeds that each network is trained with."""
        return self.seeds or (self.seed,)

    @property
    def texts(self) -> dict[str, tuple[str, ...]]:
        """The locations of the corpus and of each test text, by the key that gives them."""
        tests = {"test": self.test} | {f"tests.{name}": x for name, x in self.tests.items()}
        return {"corpus": self.corpus} | {key: x for key, x in tests.items() if x}

    def network(self, model: str, marking: MarkingName | None = None) -> "ModelSettings":
        """Return a model's settings under a marking, or those that all markings start from."""
        configured = self.networks[model]
        settings: ModelSettings = configured.by_marking.get(marking, configured.settings)
        return settings
