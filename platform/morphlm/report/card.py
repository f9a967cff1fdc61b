"""A model folder's `README.md`: its data, its settings, its results and how to use it."""

import json

from morphlm import storage
from morphlm.report import exports
from morphlm.report.tables import Table
from morphlm.report.terminal import format_bits, format_figure
from morphlm.scoring.measures import MORPH, measure_named
from morphlm.store import layout
from morphlm.store.model_run import ModelRun
from morphlm.store.signed_files import replace_card

_USAGE = """
## Usage

The model normalises and segments raw text itself. In this folder:

```python
import morphlm

morphlm.load(".").score(["Kaksi tohvelia."])  # a natural-log {probability} for each sentence
```

{elsewhere}{caveat} The model has what its corpus has, errors and biases included.
"""
_TRANSFORMERS = """\
transformers opens it {condition}:

```python
from transformers import {auto}, AutoTokenizer, pipeline

tokenizer, model = AutoTokenizer.from_pretrained("."), {auto}.from_pretrained(".")
logits = model(**tokenizer("Kaksi tohvelia.", return_tensors="pt")).logits
```

{pipeline}
"""
_EXPORTS = """\
It is an n-gram model, which transformers cannot open. For a speech recogniser, export it:

```sh
morphlm export . --output arpa --format arpa    # or --format kaldi
```

"""
_INTERPOLATION = """\
It interpolates a network with an n-gram model, so transformers cannot open it. `config.json` has
the weights, which were fitted to the validation split.

"""
_GENERATION = """\
Generation stops at the sentence's end:

```python
generated = pipeline("text-generation", ".")("Minä", max_new_tokens=40)
```
"""
_FILL_MASK = """\
`fill-mask` takes `targets` for tokens, and a bare `"on"` can be a piece inside a word. To score the
whole word, give its token. A word of several tokens cannot fill one mask, and fails here:

```python
(whole_word,) = [token for token in tokenizer.tokenize("on") if token != " "]
filled = pipeline("fill-mask", ".")("Talo <mask> iso.", targets=[whole_word])
```
"""
_CAUSAL = {
    "probability": "probability",
    "auto": "AutoModelForCausalLM",
    "pipeline": _GENERATION,
    "caveat": "Compare perplexities per word, and only on the same text.",
}
_MASKED = {
    "probability": "pseudo-probability",
    "auto": "AutoModelForMaskedLM",
    "pipeline": _FILL_MASK,
    "caveat": "A pseudo-perplexity compares only with those of the same lexicon and marking.",
}


def write_card(model: ModelRun) -> None:
    """Bring a finished model's card up to date. One that was edited is first set aside."""
    replace_card(model, card(model))


def card(model: ModelRun) -> str:
    """Return the text of a finished model's card."""
    settings = model.settings
    tag = "text-generation" if model.is_causal else "fill-mask"
    library = f"library_name: transformers\npipeline_tag: {tag}\n" if model.spec.is_network else ""
    head = f"---\n{library}tags: [morphlm]\n---\n\n"
    head += f"# {settings['model']} `{settings['marking']}`\n\n"
    head += "A subword language model, trained with morphlm.\n\n"
    rows = [[key, json.dumps(value, ensure_ascii=False)] for key, value in sorted(settings.items())]
    tables = [_data(model), _results(model), Table("Settings", ["Key", "Value"], rows)]
    is_plain = model.spec.opens_in_plain_transformers
    condition = "without morphlm" if is_plain else "once `morphlm` is imported"
    words = _CAUSAL if model.is_causal else _MASKED
    is_known = is_plain or model.is_causal  # only causal networks are registered with transformers
    section = _TRANSFORMERS.format(condition=condition, **words) if is_known else ""
    if not model.spec.is_network:
        section = _INTERPOLATION if model.spec.parts else _EXPORTS
    usage = _USAGE.format(elsewhere=section, **words)
    if not storage.exists(storage.join(model.folder, layout.MODEL_TOKENIZER)):
        usage += "\nIf `tokenizer.json` is missing, `morphlm export . --output DIR` adds it.\n"
    return head + exports.markdown([table for table in tables if table.rows], []) + usage


def _data(model: ModelRun) -> Table:
    stages = model.corpus, model.lexicon, model.tokens
    corpus, lexicon, tokens = (stage.summary if stage else {} for stage in stages)
    counts = {
        "Training sentences": corpus.get("train_sentences"),
        "Training words": corpus.get("train_words"),
        "Distinct words": corpus.get("distinct_words"),
        "Morphs": lexicon.get("morphs"),
        "Vocabulary": tokens.get("vocabulary"),
        "Parameters": model.summary.get("parameters"),
        "Steps": model.summary.get("steps"),
    }
    sizes = ((key.partition("ngrams_")[2], size) for key, size in model.summary.items())
    counts |= {f"{order}-grams": size for order, size in sizes if order}
    rows = [[name, f"{count:,}"] for name, count in counts.items() if count is not None]
    if model.corpus and (digests := model.corpus.inputs.get("corpus")):
        shown = " ".join(digest[:12] for digest in digests[:8]) + (" …" if digests[8:] else "")
        rows.append([f"Corpus files ({len(digests):,}), by SHA-256", shown])
    return Table("Data and size", ["", ""], rows)


def _results(model: ModelRun) -> Table:
    rows = []
    for split, stage in model.scores.items():
        words, measure = f"{stage.summary['words']:,}", measure_named(stage.summary["measure"])
        for unit in ("token", "word"):
            figure = format_figure(stage.summary[f"per_{unit}"])
            rows.append([split, words, f"{measure.title} per {unit}", figure])
        if by_morph := stage.summary.get("morph_per_word"):
            rows.append([split, words, f"{MORPH.title} per word", format_figure(by_morph)])
        if model.is_causal and (bits := stage.summary.get("bits_per_character")):
            rows.append([split, words, "bits per character", format_bits(bits)])
    if model.rescoring:
        found = model.rescoring.summary
        rates = f"{found['rescored_wer']:.2f}%, from {found['first_pass_wer']:.2f}%"
        measure_name = f"word error rate, {found.get('compared', 'as written')}"
        rows.append(["n-best lists", f"{found['words']:,}", measure_name, rates])
    return Table("Results", ["Text", "Words", "Measure", "Figure"], rows, range(3, 4))
