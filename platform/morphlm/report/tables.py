"""The report's tables, as plain text in cells. The page and the Markdown both show these."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow.compute as pc

from morphlm import console, storage
from morphlm.report.archive import Finished, Trained
from morphlm.report.comparison import Panel, grouped
from morphlm.report.entries import Entry
from morphlm.report.terminal import format_figure
from morphlm.subwords.tokenizer import VOCABULARY_FILE
from morphlm.tables import read_table

_SAMPLES = 3


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    figures: range = range(0)
    """The columns that hold numbers."""


def results_table(panel: Panel) -> Table:
    has_runs = bool(panel.entries[0].run)
    names = ["Run"] * has_runs + ["Model", "Marking", "Subwords"]
    figures = [
        "Parameters",
        "Steps",
        "Training",
        "Unknown",
        "Per token",
        "Per word",
        "95% interval",
    ]
    rows = []
    for entry, (low, high) in zip(panel.entries, panel.intervals, strict=True):
        model, row = entry.model, entry.row
        seconds = model.curve[-1].get("seconds")
        counts = model.stage.summary["parameters"], model.curve[-1]["step"]
        rows.append(
            [entry.run] * has_runs
            + [row["model"], row["marking"], _subwords(model), *(f"{n:,.0f}" for n in counts)]
            + [console.duration(seconds) if seconds else "", f"{row['unknown_tokens']:,}"]
            + [format_figure(row["per_token"]), format_figure(row["per_word"])]
            + [f"{format_figure(low)} to {format_figure(high)}"]
        )
    return Table(panel.title, names + figures, rows, range(len(names), len(rows[0])))


def _subwords(model: Trained) -> str:
    lexicon = model.lexicon
    return f"{lexicon.name}, {lexicon.summary['morphs']:,}" if lexicon else ""


def differences_table(panel: Panel) -> Table:
    rows = [
        [
            *(x.better.name, x.worse.name, f"{x.lower_by:.1%}"),
            f"{x.interval.low:.1%} to {x.interval.high:.1%}",
            "; ".join(["clear" if x.is_clear else "within the noise", *x.caveats]),
        ]
        for x in panel.differences
    ]
    headings = ["This", "Is lower per word than", "By", "95% interval", "Verdict"]
    return Table(
        f"Differences: {panel.title[0].lower()}{panel.title[1:]}", headings, rows, range(2, 4)
    )


def _ranking(model: Trained) -> str:
    per_word = model.ranked_by != "validation_loss"
    return "loss per word" if per_word else "loss per token" if model.is_causal else "masked loss"


def trials_tables(run: str, trials: list[Trained], winners: set[str]) -> Iterator[Table]:
    """One for each set of trials that compare, with the best first."""
    for peers in grouped(trials, lambda trial: trial.peers):
        rows = [
            [
                trial.attempt.title,
                f"{trial.curve[-1].get('progress', 1):.0%}" if trial.curve else "",
                "" if trial.best_loss is None else f"{trial.best_loss:.4f}",
                _outcome(trial, trial.path in winners),
            ]
            for trial in sorted(peers, key=lambda trial: trial.best_loss or math.inf)
        ]
        first = peers[0]
        kind = f"causal models, context={first.settings['context']}"
        if not first.is_causal:
            kind = f"{first.settings['model']} {first.settings['marking']}, {_subwords(first)}"
        headings = ["Trial", "Budget spent", f"Best validation {_ranking(first)}", "Outcome"]
        yield Table(f"Trials{f' of {run}' * bool(run)}: {kind}", headings, rows, range(1, 3))


def _outcome(trial: Trained, has_won: bool) -> str:
    if trial.status == "finished":
        return "winner" if has_won else "finished"
    return ": ".join(filter(None, [trial.status, trial.attempt.reason]))


def seeds_table(models: list[Trained], entries: list[Entry]) -> Table:
    """For models that differ in nothing but their training seed."""

    def all_but_seed(model: Trained) -> str:
        settings = {key: value for key, value in model.settings.items() if key != "seed"}
        return repr([sorted(settings.items()), model.attempt.inputs])

    rows = []
    # A model that is in two folders is still one seed.
    for group in grouped(
        {x.key: x for x in sorted(models, key=lambda x: bool(x.stage))}.values(), all_but_seed
    ):
        done = [model for model in group if model.stage]
        name = " ".join(x for x in group[0].attempt.title.split() if not x.startswith("seed="))
        name += f" ({_subwords(group[0])})" if group[0].lexicon else ""
        figures = {f"validation {_ranking(group[0])}": [x.best_loss or 0 for x in done]}
        tests = {e.model.key: e for e in entries if e.row["split"] == "test"}.values()
        for alike in grouped(
            (e for e in tests if e.model.key in {x.key for x in done}), lambda e: e.text
        ):
            if len(alike) > 1:
                measure = alike[0].row["measure"].replace("_", "-")
                figures[f"test {measure} per word"] = [entry.row["per_word"] for entry in alike]
        for what, values in figures.items():
            if len(values) > 1 and all(map(math.isfinite, values)):
                spread = (f(values) for f in (statistics.mean, statistics.stdev, min, max))
                shown = (
                    format_figure(x) if what.startswith("test") else f"{x:.4f}" for x in spread
                )
                rows.append([name, what, f"{len(values)} of {len(group)}", *shown])
    headings = ["Model", "Figure", "Seeds", "Mean", "Standard deviation", "Least", "Most"]
    return Table("Spread over seeds", headings, rows, range(2, 7))


def corpus_table(run: str, stage: Finished) -> Table:
    summary = stage.summary
    splits = [split for split in ("train", "validation", "test") if split in summary]
    rows = [
        [x.capitalize(), *(f"{summary[s][x]:,}" for s in splits)] for x in ("sentences", "words")
    ]
    rows.append(["Distinct words", *(_count(summary[s].get("distinct_words")) for s in splits)])
    if "test" in splits:
        leaks = (_count(summary[split].get("sentences_in_train")) for split in splits)
        rows.append(["Sentences that are also in training", *leaks])
    for figures in summary["markings"].values():
        name = f"{figures['marking']} (vocabulary {figures['vocabulary']:,})"
        rates = [figures[split] for split in splits]
        rows.append([f"Tokens per word, {name}", *(f"{x['tokens_per_word']:.2f}" for x in rates)])
        rows.append([f"Unknown tokens, {name}", *(f"{x['unknown_rate']:.3%}" for x in rates)])
    title = f"Corpus{f' of {run}' * bool(run)}, with {summary['lexicon']['morphs']:,} morphs"
    return Table(title, ["", *map(str.capitalize, splits)], rows, range(1, 1 + len(splits)))


def _count(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def samples_table(entries: list[Entry]) -> Table:
    """The validation split's first sentences of a readable length, as each model reads them."""
    rows = []
    models = {entry.tokenization: entry.model for entry in entries if entry.model.corpus}
    for same_text in grouped(models.values(), lambda model: model.tokens.inputs["corpus"]):
        texts = read_table(same_text[0].corpus.shards("validation")[0])["text"][:1000]
        lengths = pc.count_substring(texts, " ").to_pylist()
        chosen = sorted(range(len(texts)), key=lambda n: not 4 <= lengths[n] <= 9)[:_SAMPLES]
        marked = [_marked(model, chosen) for model in same_text]
        for place in range(len(chosen)):
            for model, lines in zip(same_text, marked, strict=True):
                rows.append([_subwords(model), model.settings["marking"], lines[place]])
    return Table("Sample segmentations", ["Subwords", "Marking", "Validation sentence"], rows)


def _marked(model: Trained, sentences: list[int]) -> list[str]:
    vocabulary = (
        storage.read_bytes(storage.join(model.tokens.folder, VOCABULARY_FILE)).decode().split()
    )
    ids = read_table(model.tokens.shards("validation")[0])["ids"]
    return [" ".join(vocabulary[i] for i in ids[n].as_py()[:100]) for n in sentences]
