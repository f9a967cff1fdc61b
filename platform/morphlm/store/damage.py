"""Finding files that changed after their stage was finished, and setting damaged ones aside."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from morphlm import console, storage
from morphlm.store import layout
from morphlm.store.manifest import Manifest, find_manifest, read_manifest
from morphlm.store.model_run import ModelRun

_REMEDY = "Run the same `morphlm run` or `morphlm sweep` command again, which repairs it"


@contextmanager
def suggesting_repair() -> Iterator[None]:
    """Give the error of any damaged file the remedy that holds in an output folder."""
    try:
        yield
    except storage.DamagedFile as error:
        raise storage.DamagedFile(error.where, error.cause, _REMEDY) from None


def check_files(folder: str, *prefixes: str) -> Manifest:
    """Return a stage's manifest, after checking it and the files whose paths begin so."""
    if not storage.exists(location := storage.join(folder, layout.MANIFEST_FILE)):
        raise storage.damaged(location, "it is missing")
    manifest = read_manifest(folder)
    for name in manifest.damaged_files(size_only=layout.LARGE_FILES):
        if name.startswith(prefixes):
            location = storage.join(folder, name)
            fault = "it is not as it was written" if storage.exists(location) else "it is missing"
            raise storage.damaged(location, fault)
    return manifest


def check_manifests(output: str, kind: str, key: str = "") -> None:
    """Check the manifests of a kind of stage, or of the one with this key. Unfinished ones pass."""
    for name in storage.names(storage.join(output, kind)):
        folder = storage.join(output, kind, name)
        if name.endswith(key) and storage.exists(storage.join(folder, layout.MANIFEST_FILE)):
            read_manifest(folder)


def check_curve(model: ModelRun) -> None:
    """Check a finished model's learning curve."""
    if model.manifest:
        check_files(model.folder, layout.CURVE_FILE)


def check_model(model: ModelRun) -> None:
    """Check what a report reads of a model and of the earlier stages, which may be deleted."""
    check_files(model.folder, layout.CURVE_FILE, layout.MODEL_LEXICON)
    earlier = {
        layout.TOKENS: model.attempt.inputs["tokens"],
        layout.LEXICONS: model.lexicon_key,
        layout.SENTENCES: model.corpus_key,
    }
    for kind, key in earlier.items():
        if key:
            check_manifests(model.output, kind, key)
    shown = layout.VOCABULARY_FILE, f"{layout.VALIDATION}/", f"{layout.UTTERANCES}/"
    for stage in filter(None, (model.corpus, model.tokens, model.rescoring)):
        check_files(stage.folder, *shown)


def has_other_weights(folder: str) -> bool:
    """Compare a model's weights with its best checkpoint, where no manifest has a hash of them."""
    if (manifest := find_manifest(folder)) and manifest.sha256 is not None:
        return False
    from morphlm.training.checkpoints import differs_from_best  # torch loads slowly

    saved, weights = (storage.join(folder, name) for name in (layout.CHECKPOINTS, layout.WEIGHTS))
    return storage.exists(weights) and differs_from_best(saved, weights)


def set_aside(output: str, path: str) -> None:
    """Move a damaged or edited file to `set-aside/`, with a warning. An empty one is deleted."""
    location = storage.join(output, path)
    if storage.stat(location)[0] > 0:
        first = storage.join(output, layout.SET_ASIDE, path)
        names = (f"{first}.{n}" if n > 1 else first for n in count(1))
        target = next(name for name in names if not storage.exists(name))
        storage.write_bytes(target, storage.read_bytes(location))
        console.warn(
            f"{storage.redacted(location)} was damaged or edited, and is made again; "
            f"it is kept as {storage.redacted(target)}"
        )
    storage.remove(location)
