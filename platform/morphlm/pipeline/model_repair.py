"""Making a trained model's files again, from its weights or checkpoints and its recipe."""

import tempfile
from contextlib import suppress

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.models.base import Network
from morphlm.models.folder import Model
from morphlm.models.ngram.file import read_ngram
from morphlm.models.ngram.trie import Ngram
from morphlm.models.registry import network_class
from morphlm.models.spec import NetworkSettings
from morphlm.models.weights import read_tensors, set_weights
from morphlm.pipeline.plan.planner import Arm
from morphlm.settings import NormalizeSettings
from morphlm.store import layout
from morphlm.store.attempt import Attempt
from morphlm.store.damage import has_other_weights, set_aside
from morphlm.store.manifest import Manifest, find_manifest
from morphlm.store.stages import Stage
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import Tokenizer
from morphlm.training import checkpoints
from morphlm.training.curve import Metrics, read_curve, write_curve
from morphlm.training.ngram import summary_of


def repair_model(arm: Arm, normalize: NormalizeSettings) -> None:
    """Finish a damaged model stage again. Weights that load are never written to."""
    stage, manifest = arm.model_stage, find_manifest(arm.model_stage.folder)
    faults = stage.damaged_files(with_weights=True)
    if arm.parts:
        for name in faults if manifest else [layout.WEIGHTS]:
            set_aside(stage.output, f"{stage.path}/{name}")
        stage.discard_model()  # sound weights are only a copy
        console.note(f"{arm.title} is damaged, and is made again from its parts")
        return
    if not arm.is_neural and not _has_sound_ngram(stage, faults):
        set_aside(stage.output, f"{stage.path}/{layout.WEIGHTS}")
        stage.mark_unfinished()
        console.note(f"{arm.title} has lost its n-grams, which training counts again exactly")
        return
    tokenizer, kept = _tokenizer(arm, manifest, faults), [layout.WEIGHTS]
    network: Network | Ngram
    if isinstance(arm.settings, NetworkSettings):
        size, context = len(tokenizer.vocabulary), arm.description.context
        network = network_class(arm.description.model).create(arm.settings, size, context)
        kept = kept if _load_weights(network, stage, faults) else []
    else:
        network = read_ngram(storage.join(stage.folder, layout.WEIGHTS))
    points = _curve(stage, manifest, faults)

    with tempfile.TemporaryDirectory(prefix="morphlm-") as folder:
        Model(arm.description, normalize, tokenizer, network).save(layout.model_dir(folder))
        write_curve(folder, points)
        # With no manifest to say which files are sound, each is compared with what it should be.
        names = [name for name in storage.sizes(folder) if name in faults or not manifest]
        made = [name for name in names if name not in kept and _replace(name, folder, stage)]
    if manifest:
        stage.finish(manifest.summary, manifest.finished)
    else:
        set_aside(stage.output, f"{stage.path}/{layout.MANIFEST_FILE}")
        stage.finish(_summary(network, points))
    files = ", ".join(made or [layout.MANIFEST_FILE])
    console.note(f"{arm.title}: made again, with no training: {files}")


def _has_sound_ngram(stage: Stage, faults: list[str]) -> bool:
    location = storage.join(stage.folder, layout.WEIGHTS)
    with suppress(storage.DamagedFile):
        if layout.WEIGHTS not in faults and storage.exists(location):
            read_ngram(location)
            return True
    return False


def _replace(name: str, source: str, stage: Stage) -> bool:
    """Copy a file into the stage, unless the same is there. Return whether it did."""
    data, target = storage.read_bytes(storage.join(source, name)), storage.join(stage.folder, name)
    if storage.exists(target) and storage.read_bytes(target) == data:
        return False
    set_aside(stage.output, f"{stage.path}/{name}")
    storage.write_bytes(target, data)
    return True


def _tokenizer(arm: Arm, manifest: Manifest | None, faults: list[str]) -> Tokenizer:
    """Take the model's own lexicon if it is sound, and else the copy that it was trained with."""
    own, marking = layout.model_dir(arm.model_stage.folder), MARKINGS[arm.description.marking]
    if manifest and layout.MODEL_LEXICON not in faults:
        return Tokenizer(Lexicon.load(own), marking)
    if arm.tokens.is_finished() and not arm.tokens.damaged_files():
        return Tokenizer.load(arm.tokens.folder, marking)
    if not manifest:
        with suppress(InputError):
            return Tokenizer.load(own, marking)
    raise InputError(
        storage.redacted(storage.join(own, layout.LEXICON_FILE)),
        f"is missing or damaged, and so is its copy in {arm.tokens.path}",
        "Run `morphlm prepare` with the same settings, and then this again",
    )


def _load_weights(network: Network, stage: Stage, faults: list[str]) -> bool:
    """Load the model's weights, or else its best checkpoint's. Return whether it had its own."""
    location = storage.join(stage.folder, layout.WEIGHTS)
    has_changed = layout.WEIGHTS in faults or has_other_weights(stage.folder)
    try:
        if storage.exists(location):
            set_weights(network, read_tensors(location), location)
            if has_changed:
                raise InputError(
                    storage.redacted(location),
                    "has other weights than training left there, which its scores do not describe",
                    "Move it out of this folder and run again, or restore it from a copy",
                )
            return True
        cause = "is missing"
    except storage.DamagedFile as error:
        cause = error.cause
    if weights := checkpoints.best_weights(storage.join(stage.folder, layout.CHECKPOINTS)):
        set_weights(network, weights, location)
        return False
    raise InputError(
        storage.redacted(location),
        f"{cause}, and no checkpoint has these weights",
        f"Restore it from a copy, or delete {storage.redacted(stage.folder)} to train it again",
    )


def _curve(stage: Stage, manifest: Manifest | None, faults: list[str]) -> list[Metrics]:
    """Find the learning curve in its own file, the last checkpoint or `attempt.json`."""
    with suppress(InputError):
        if layout.CURVE_FILE not in faults:
            return read_curve(stage.folder)
    attempt, summary = Attempt.load(stage.folder), manifest.summary if manifest else {}
    saved = checkpoints.last_curve(storage.join(stage.folder, layout.CHECKPOINTS))
    if points := max(saved, attempt.curve if attempt else [], key=len):
        return points
    location = storage.redacted(storage.join(stage.folder, layout.CURVE_FILE))
    console.warn(f"{location} has no copy, so the learning curve is lost but for its best point")
    if "best_validation_loss" not in summary:
        return []
    step = summary.get("best_step", 1)  # an n-gram model has only one
    return [{"step": step, "validation_loss": summary["best_validation_loss"]}]


def _summary(network: Network | Ngram, points: list[Metrics]) -> Metrics:
    """Rebuild a lost manifest's summary from the network and its curve."""
    if isinstance(network, Ngram):
        return summary_of(network, points)
    summary: Metrics = {"parameters": sum(x.numel() for x in network.parameters())}
    if validated := [point for point in points if "validation_loss" in point]:
        best = min(validated, key=lambda point: point["validation_loss"])
        summary |= {"best_step": best["step"], "best_validation_loss": best["validation_loss"]}
        summary["steps"] = points[-1]["step"]
    return summary
