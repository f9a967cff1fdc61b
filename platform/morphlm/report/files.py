"""`report.html` and the files beside it, from one or more output folders."""

import base64
from importlib import resources

import jinja2

from morphlm import storage
from morphlm.errors import InputError
from morphlm.report import exports, identity, tables
from morphlm.report.archive import Trained, stages_in
from morphlm.report.comparison import compare, grouped, what_does_not_compare
from morphlm.report.entries import read_entries
from morphlm.report.error_rates import error_rate_tables
from morphlm.report.plots import plots
from morphlm.scoring.bootstrap import RESAMPLES

FILES = ("report.html", "results.md", "results.csv", "differences.csv")
_SIGNATURE = '<meta name="generator" content="morphlm">'
_METHOD = (
    f"Lower is better. Intervals are from {RESAMPLES:,} bootstrap resamples of the sentences, "
    "paired for differences, so a difference can be clear although the two intervals overlap. They "
    "cover the choice of sentences, not of training seed, and hold one at a time."
)


def write_report(outputs: list[str], folder: str) -> dict[str, str]:
    """Returns the text of each file, by its name."""
    files = render(list({storage.absolute(output): output for output in outputs}.values()))
    _check_no_loss(folder)
    for name, text in files.items():
        storage.write_bytes(storage.join(folder, name), text.encode(errors="backslashreplace"))
    return files


def written_in(folder: str) -> list[str]:
    """The names of the files of a report of ours, if the folder has one."""
    page = storage.join(folder, FILES[0])
    is_ours = storage.exists(page) and _SIGNATURE.encode() in storage.read_bytes(page)
    return [name for name in FILES if is_ours and storage.exists(storage.join(folder, name))]


def _check_no_loss(folder: str) -> None:
    for name in sorted(set(FILES) - set(written_in(folder))):
        if storage.exists(location := storage.join(folder, name)):
            remedy = "Move it away, or give `morphlm report` another folder as --output"
            raise InputError(
                storage.redacted(location), "is not ours, and would be replaced", remedy
            )


def render(outputs: list[str]) -> dict[str, str]:
    entries = read_entries(outputs)
    panels = compare(entries)
    # Models were chosen on the validation split, so it ranks them only for want of a test text.
    tested = {e.model.stage.folder for e in entries if e.row["split"] == "test"}
    main = [
        p
        for p in panels
        if p.split == "test" or any(e.model.stage.folder not in tested for e in p.entries)
    ]
    headline = [tables.results_table(panel) for panel in main]
    headline += [tables.differences_table(panel) for panel in main if panel.differences]
    headline += error_rate_tables(entries)
    notes = list(what_does_not_compare(main))

    trials, sweeps, corpora = list[Trained](), list[tables.Table](), {}
    for own in grouped(entries, lambda entry: entry.run):
        run, output = own[0].run, own[0].model.output
        trials += (found := _trials(output))
        sweeps += tables.trials_tables(run, found, {entry.model.path for entry in own})
        statistics = stages_in(output, "statistics")  # of one lexicon's, the fullest is kept
        for stage in sorted(statistics, key=lambda stage: len(stage.summary["markings"])):
            if any(stage.inputs["lexicon"] == e.model.tokens.inputs.get("lexicon") for e in own):
                corpora[stage.inputs["lexicon"]] = tables.corpus_table(run, stage)
    named = {entry.name: entry.model for entry in entries}
    losers = [x for x in trials if x.key not in {model.key for model in named.values()}]
    seeds = tables.seeds_table([*named.values(), *losers], entries)
    page = _template().render(
        signature=_SIGNATURE,
        title=", ".join(map(identity.name_of, outputs)),
        headline=headline,
        notes=notes,
        method=_METHOD,
        seeds=seeds,
        plots=[(x.title, base64.b64encode(x.svg).decode()) for x in plots(named, losers)],
        validation=[tables.results_table(panel) for panel in panels if panel not in main],
        sweeps=sweeps,
        text=[*corpora.values(), tables.samples_table(entries)],
    )
    markdown = exports.markdown([*headline, *[seeds] * bool(seeds.rows)], [_METHOD, *notes])
    texts = page, markdown, exports.results_csv(panels), exports.differences_csv(main)
    return dict(zip(FILES, texts, strict=True))


def _trials(output: str) -> list[Trained]:
    """Those of the folder's last sweep."""
    if not storage.exists(storage.join(output, identity.FILE)):
        return []
    paths = identity.read_identity(output).get("trials", [])
    return list(filter(None, (Trained.at(output, path) for path in paths)))


def _template() -> jinja2.Template:
    text = (resources.files("morphlm.report") / "page.html").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return environment.from_string(text)
