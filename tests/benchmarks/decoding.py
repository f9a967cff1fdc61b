"""Decode noisy synthetic Finnish with our models, beside pyctcdecode with a word 4-gram.

    python -m tests.benchmarks.speech FOLDER --data DATA
    python -m tests.benchmarks.decoding FOLDER --data DATA

It trains the language models, tunes each decoder on FOLDER/dev, and compares them on FOLDER/test.
Models and weights that are in FOLDER are used again, so delete `tuned-*.json` to tune anew.
It needs pyctcdecode, pygtrie, kenlm and KenLM's `lmplz`; see docs/benchmarks.md#decoding.
"""

import json
import time
from collections import Counter
from functools import partial
from pathlib import Path

import jiwer
import numpy as np
import pyarrow.parquet as pq
import torch

import morphlm
from morphlm.scoring.bootstrap import interval, resampled_rates
from tests.benchmarks import word_decoder
from tests.benchmarks.acoustic_model import FRAMES_PER_SECOND, greedy
from tests.benchmarks.support import CORPUS, SMALL_PLAIN, cpu_seconds, parser_with_data, print_row

TRAININGS = {"ngram": [], "transformer_xl": ["train.steps=1500", "train.compile=false"]}
OURS = {
    "n-gram": ["ngram"],
    "Transformer-XL": ["transformer_xl"],
    "both": ["ngram", "transformer_xl"],
}
BASELINES = ("pyctcdecode", "pyctcdecode, search tuned too")
NARROW_BEAMS = (16, 8, 4)
UTTERANCES_IN_A_TURN = 32


def train(folder, data, model):
    if not (folder / model / "results.json").exists():
        keys = [f"corpus={data / CORPUS}", f"models={model}", f"output={folder / model}"]
        same = ["markings=[+m]", "cpus_per_worker=1"]
        cpu_seconds("morphlm", "run", SMALL_PLAIN, *keys, *same, *TRAININGS[model])


def training_text(output):
    """Return the normalised sentences that a run trained on, without its validation split."""
    shards = sorted(output.glob("sentences/corpus-*/train/*.parquet"))
    return [x for shard in shards for x in pq.read_table(shard)["text"].to_pylist()]


def read_logits(folder):
    lines = (folder / "ref").read_text("utf-8").splitlines()
    names, references = zip(*(line.split(" ", 1) for line in lines), strict=True)
    return [np.load(folder / f"{name}.npy") for name in names], list(references)


def tuned(folder, name, tune):
    """Return a decoder's `weights` and its `wer` on the development set, tuning it only once."""
    file = folder / f"tuned-{name.replace(', ', '-').replace(' ', '-')}.json"
    if not file.exists():
        file.write_text(json.dumps(tune()))
    return json.loads(file.read_text())


def tune_ours(folder, models):
    dev = folder / "dev"
    found = morphlm.decode(dev, dev=dev, alphabet=folder / "vocab.json", model=models)
    return {"weights": found["weights"], "wer": found["decoded_wer"]}


def tuned_decoders(folder, text, words):
    """Return each decoder's function from matrices to texts, and print how it was tuned."""
    if not (arpa := folder / "words.arpa").exists():
        word_decoder.estimate(text, arpa)
    theirs = word_decoder.WordDecoder(arpa, words)
    tuner = word_decoder.Tuner(theirs, *read_logits(folder / "dev"))
    decoders, tuning = {"greedy": lambda matrices: [greedy(x) for x in matrices]}, {}
    for name, tune in zip(BASELINES, (tuner.weights, tuner.weights_and_search), strict=True):
        tuning[name] = tuned(folder, name, tune)
        decoders[name] = partial(theirs.decode_batch, settings=tuning[name]["weights"])
    for name, outputs in OURS.items():
        models = [folder / output for output in outputs]
        tuning[name] = tuned(folder, name, partial(tune_ours, folder, models))
        ours = partial(
            morphlm.Decoder, folder / "vocab.json", model=models, weights=tuning[name]["weights"]
        )
        decoders[name] = ours().decode_batch
        if outputs == ["ngram"]:
            decoders |= {f"{name}, beam {x}": ours(beam=x).decode_batch for x in NARROW_BEAMS}
    print_row("Decoder", "WER on dev", "Weights", header=True)
    for name, found in tuning.items():
        weights = ", ".join(f"{key} {value:.3g}" for key, value in found["weights"].items())
        print_row(name, f"{found['wer']:.1f}%", weights)
    return decoders


def decode_in_turns(decoders, matrices):
    """Return each decoder's texts and CPU seconds. Short turns give all of them the same load."""
    texts, seconds = {name: [] for name in decoders}, Counter()
    for decode in decoders.values():
        decode([matrices[0][:FRAMES_PER_SECOND]])  # loads the compiled search
    for start in range(0, len(matrices), UTTERANCES_IN_A_TURN):
        for name, decode in decoders.items():
            began = time.process_time()
            texts[name] += decode(matrices[start : start + UTTERANCES_IN_A_TURN])
            seconds[name] += time.process_time() - began
    return texts, seconds


def word_errors(references, texts):
    """Return each utterance's errors by jiwer, and for every reference word whether it is wrong."""
    outputs = [jiwer.process_words(*pair) for pair in zip(references, texts, strict=True)]
    chunks = (chunk for output in outputs for chunk in output.alignments[0])
    wrong = [x.type != "equal" for x in chunks for _ in range(x.ref_start_idx, x.ref_end_idx)]
    return [x.substitutions + x.insertions + x.deletions for x in outputs], np.array(wrong)


def compare(references, texts, seconds, speech_seconds, known):
    words = np.array([len(x.split()) for x in references])
    unseen = np.array([word not in known for x in references for word in x.split()])
    print(f"\n{len(words)} sentences, {words.sum()} words, {unseen.sum()} of them unseen, ", end="")
    print(f"{speech_seconds:.0f} s of speech\n")
    errors, wrong = zip(*(word_errors(references, own) for own in texts.values()), strict=True)
    errors, wrong = dict(zip(texts, errors, strict=True)), dict(zip(texts, wrong, strict=True))
    resampled = resampled_rates(np.transpose([*errors.values()]), words)
    rates = dict(zip(texts, resampled.T, strict=True))
    headings = ["WER", "CER", "Unseen words wrong", "Other words wrong"]
    print_row("Decoder", *headings, "CPU s", "Real-time factor", header=True)
    for name in texts:
        print_row(
            name,
            with_interval(sum(errors[name]) / words.sum(), rates[name]),
            f"{jiwer.cer(references, texts[name]):.2%}",
            f"{wrong[name][unseen].mean():.1%}",
            f"{wrong[name][~unseen].mean():.1%}",
            f"{seconds[name]:.2f}",
            f"{seconds[name] / speech_seconds:.2g}",
        )
    for base in BASELINES:
        print(f"\nAgainst {base}:\n")
        print_row("Decoder", "Fewer word errors", "Speed", header=True)
        for name in (x for x in texts if x not in ("greedy", *BASELINES)):
            fewer = 1 - sum(errors[name]) / sum(errors[base])
            speed = f"{seconds[base] / seconds[name]:.2g}×"
            print_row(name, with_interval(fewer, 1 - rates[name] / rates[base]), speed)


def with_interval(share, resampled):
    low, high = interval(100 * resampled)
    return f"{share:.1%} ({low:.1f} to {high:.1f})"


def main():
    parser = parser_with_data(__doc__)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    folder = options.folder.absolute()
    if not (folder / "vocab.json").exists():
        parser.error(f"{folder} has no logits; run tests.benchmarks.speech first")
    for model in TRAININGS:
        train(folder, options.data, model)
    text = training_text(folder / "ngram")
    assert text == training_text(folder / "transformer_xl")
    matrices, references = read_logits(folder / "test")
    assert not {*references} & {*text, *read_logits(folder / "dev")[1]}

    torch.set_num_threads(1)
    known = {word for sentence in text for word in sentence.split()}
    texts, seconds = decode_in_turns(tuned_decoders(folder, text, known), matrices)
    (folder / "hypotheses.json").write_text(json.dumps(texts, indent=1))
    compare(references, texts, seconds, sum(map(len, matrices)) / FRAMES_PER_SECOND, known)


if __name__ == "__main__":
    main()
