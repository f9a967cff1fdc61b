"""A recipe's corpus and test text: their files, looked into before any machine is asked for."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from morphlm import storage
from morphlm.errors import InputError
from morphlm.pipeline.input_cache import InputCache
from morphlm.pipeline.input_scan import scan_files
from morphlm.pipeline.naming import not_at_default
from morphlm.pipeline.stages import InputFile, Stage
from morphlm.settings import Recipe
from morphlm.subwords.marked_input import unmarked
from morphlm.text.blocks import Block
from morphlm.text.documents import read_text
from morphlm.text.files import list_files
from morphlm.text.formats.plain import Plain
from morphlm.text.normalization import Normalizer
from morphlm.text.notices import Notice, Notices
from morphlm.text.parts import Span
from morphlm.text.reading import Reading


def reading_of(recipe: Recipe, key: str, tell: Callable[[Notice], None]) -> Reading:
    return Reading(getattr(recipe, f"{key}_input"), f"{key}_input", tell)


def as_words(
    texts: Iterable[Iterator[Block]], recipe: Recipe, key: str, span: Span | None = None
) -> Iterator[Block]:
    """The blocks of some documents, with any marks joined or refused.

    If they are a range of a file, only the whole can be refused, so `block_bytes` has no say.
    """
    marking, confirm = getattr(recipe, f"{key}_marking"), None
    if span and span.byte_range:
        reading = reading_of(recipe, key, lambda _: None)
        whole = as_words(read_text(span.location, reading), recipe, key)
        confirm = partial(deque[Block](maxlen=0).extend, whole)  # reads it to its end
    for blocks in texts:
        yield from unmarked(blocks, marking, f"{key}_marking={{}}", confirm=confirm)


def settings_of(recipe: Recipe, key: str) -> dict[str, Any]:
    """Those that determine a text's sentences."""
    split_by = {"data_seed", "validation_fraction"} if key == "corpus" else set()
    always = recipe.model_dump(include={"normalize", f"{key}_marking", *split_by})
    return always | not_at_default(getattr(recipe, f"{key}_input"), f"{key}_input.")


@dataclass(frozen=True)
class Text:
    """The corpus or the test text."""

    key: str
    files: list[InputFile]
    stage: Stage
    tell: Notices = field(compare=False)
    """It knows what the user has been told of these files."""

    @classmethod
    def of(cls, recipe: Recipe, output: str, key: str) -> Self:
        reading = reading_of(recipe, key, tell := Notices())
        listed = list_files(getattr(recipe, key), outside=output, tell=tell)
        # As the tasks will name them.
        found = {storage.absolute(location): facts for location, facts in listed.items()}
        cache = InputCache(output, key)
        try:
            files, formats = scan_files(found, reading, cache)
            inputs = {key: [file.fingerprint for file in files]}
            if set(formats) != {Plain.name}:  # a name can decide how the same bytes are read
                inputs[f"{key} formats"] = formats
            stage = Stage(output, "sentences", key, settings_of(recipe, key), inputs)
            in_bucket = any(facts.version for facts in found.values())
            if not (in_bucket and cache.has_words(stage.key)):
                _check_words(files, recipe, key, reading)
                if in_bucket:
                    cache.put_has_words(stage.key)
        finally:
            cache.save()  # after one bad file, or Ctrl-C, the others need not be read again
        return cls(key, files, stage, tell)

    @property
    def splits(self) -> tuple[str, ...]:
        return ("train", "validation") if self.key == "corpus" else ("test",)


def with_sizes(reading: Reading, files: list[InputFile]) -> Reading:
    """Make a reading that opens these files without asking for their sizes again."""
    sizes = {file.location: file.size for file in files}
    return replace(reading, open=lambda location: storage.reading(location, sizes[location]))


def _check_words(files: list[InputFile], recipe: Recipe, key: str, reading: Reading) -> None:
    normalize, reading = Normalizer(recipe.normalize), with_sizes(reading, files)
    texts = (text for file in files for text in read_text(file.location, reading))
    blocks = as_words(texts, recipe, key)
    if not any(any(map(normalize, block.lines)) for block in blocks):
        where = ", ".join(map(storage.redacted, getattr(recipe, key)))
        raise InputError(where, "is empty: it has no words", f"Set {key} to some text")
