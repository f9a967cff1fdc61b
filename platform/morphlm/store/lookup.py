"""Finding the model that an output folder stands for: `OUTPUT`, or `OUTPUT:MODEL:MARKING`."""

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.models import description
from morphlm.store import layout, results
from morphlm.store.comparison import grouped
from morphlm.store.model_run import ModelRun, models_in
from morphlm.subwords.markings import MARKINGS


def find_model(location: str, neural: bool | None = None) -> str:
    """Return the folder of the model that is meant. Any other location is returned as it is.

    `neural` can say whether to choose from the networks or the n-gram models, if any of them fit.
    """
    if location.lower().startswith(("http://", "https://")):  # the web has no folders to list
        return location
    output, wanted = split_output(location)
    if not output:  # a model's stage stands for the model folder in it
        is_stage = _has(location, storage.join(layout.MODEL, description.FILE))
        return storage.join(location, layout.MODEL) if is_stage else location
    name, models = storage.redacted(output), _candidates(output)
    if not models:
        raise InputError(name, "has no trained model yet", "Train one with `morphlm run`")
    matching = [model for model in models if all(x in _spellings(model) for x in wanted)]
    if not matching:
        raise InputError(name, f"has no model {':'.join(wanted)}", _choices(name, models))
    if neural is not None:
        unmixed = (model for model in matching if not model.spec.parts)
        matching = [model for model in unmixed if model.spec.is_neural == neural] or matching
    causal = [model for model in matching if model.is_causal]
    if not causal and len({model.model_and_marking for model in matching}) > 1:
        cause = "has several such models, whose pseudo-perplexities do not compare"
        raise InputError(storage.redacted(location), cause, _choices(name, matching))
    # Models of another corpus or context have figures that do not compare with the latest's.
    latest = max(causal or matching, key=lambda model: model.finished_at)
    if not latest.spec.is_neural:  # its context was no choice, so the networks' counts
        networks = [x for x in causal if x.spec.is_neural and _text(x) == _text(latest)]
        latest = max(networks or [latest], key=lambda model: model.finished_at)
    comparable = [model for model in causal if _alike(model, latest)] or matching
    best = _best(comparable)
    folder = storage.join(output, best.model_dir)
    why = f", the best of {len(comparable)} by validation" if len(comparable) > 1 else ""
    if len(comparable) < len(causal):
        why += ", leaving out those of an earlier corpus or context"
    seeds = sum(model.model_and_marking == best.model_and_marking for model in models)
    title = " ".join(best.model_and_marking) + (f" seed={best.seed}" if seeds > 1 else "")
    console.note(f"using {title}{why}: {storage.redacted(folder)}")
    return folder


def split_output(location: str) -> tuple[str, list[str]]:
    """Split off the model and the marking. The output is empty if there is no such folder."""
    if _has(location, description.FILE):
        return "", []
    for count in range(min(2, location.rpartition("/")[2].count(":")) + 1):
        output, *wanted = location.rsplit(":", count)
        has_stages = (_has(output, kind) for kind in (layout.MODELS, layout.TOKENS))
        if _has(output, layout.OUTPUT_RECORD_FILE) or all(has_stages):
            return output, list(filter(None, wanted))
    return "", []


def _has(folder: str, name: str) -> bool:
    try:
        return storage.exists(storage.join(folder, name))
    except InputError:  # whoever opens the location will say what is wrong with it
        return False


def _candidates(output: str) -> list[ModelRun]:
    """List each kind and marking's models in the results, or else the one last trained."""
    named = results.stages_in_results(output)
    models = [x for x in models_in(output) if x.manifest or x.path in named]
    models.sort(key=lambda model: (model.model_and_marking, model.finished_at))
    pairs = grouped(models, lambda model: model.model_and_marking)
    return [x for pair in pairs for x in [x for x in pair if x.path in named] or pair[-1:]]


def _spellings(model: ModelRun) -> tuple[str, ...]:
    return *model.model_and_marking, MARKINGS[model.attempt.settings["marking"]].slug


def _choices(output: str, models: list[ModelRun]) -> str:
    names = dict.fromkeys(":".join([output, *model.model_and_marking]) for model in models)
    return f"Give one of {', '.join(names)}"


def _alike(one: ModelRun, other: ModelRun) -> bool:
    """Tell whether two causal models have one context and, as far as is known, one text."""
    contexts = (model.attempt.settings["context"] for model in (one, other))
    return len({*contexts}) == 1 and len({*filter(None, map(_text, (one, other)))}) < 2


def _text(model: ModelRun) -> str | None:
    """Name the stage that holds its validation text, if the folder still says."""
    scores = model.scores.get(layout.VALIDATION)
    return scores.inputs["text"] if scores else model.corpus_key


def _best(models: list[ModelRun]) -> ModelRun:
    """Rank by perplexity per word: from the scores if all have them, and else from training."""
    if all(layout.VALIDATION in model.scores for model in models):
        return min(models, key=lambda model: model.scores[layout.VALIDATION].summary["per_word"])
    return min(models, key=lambda model: (model.best_loss is None, model.best_loss))
