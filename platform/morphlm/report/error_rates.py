"""Models ranked by the word error rate after rescoring, the one measure that all of them share."""

from collections.abc import Iterator

import numpy as np

from morphlm.asr.word_errors import KINDS, gain_interval
from morphlm.report.archive import Finished
from morphlm.report.comparison import grouped
from morphlm.report.entries import Entry
from morphlm.report.tables import Table
from morphlm.tables import read_table

_HEADINGS = ["Rescored with", "Error rate", *(kind.capitalize() for kind in KINDS.values())]
_HEADINGS += ["Gain on the first pass", "Behind the best"]


def error_rate_tables(entries: list[Entry]) -> Iterator[Table]:
    """One for each set of lists."""
    rescored = {entry.model.stage.folder: entry for entry in entries if entry.model.rescoring}
    for alike in grouped(rescored.values(), lambda entry: entry.model.rescoring.key):
        ranked = sorted(alike, key=lambda entry: entry.model.rescoring.summary["rescored_wer"])
        best = ranked[0].model.rescoring
        rows = [[x.name, *_rates(x.model.rescoring.summary, "rescored")] for x in ranked]
        for row, stage in zip(rows, (entry.model.rescoring for entry in ranked), strict=True):
            row.append(_points(stage.summary["gain"], *stage.summary["gain_interval"]))
            row.append("" if stage is best else _behind(stage, best))
        for name, key in (("The first pass", "first_pass"), ("The oracle", "oracle")):
            rows.append([name, *_rates(best.summary, key), "", ""])
        title = f"Word error rate on {best.summary['utterances']:,} utterances, held out from "
        title += "tuning the weights; differences in points, with 95% intervals"
        yield Table(title, _HEADINGS, rows, range(1, len(_HEADINGS)))


def _rates(summary: dict[str, float], key: str) -> list[str]:
    return [
        f"{summary[f'{key}_wer']:.2f}%",
        *(f"{summary[f'{key}_{x}']:,}" for x in KINDS.values()),
    ]


def _behind(stage: Finished, best: Finished) -> str:
    own, least = (read_table(x.shards("utterances")[0]) for x in (stage, best))
    more, words = np.asarray(own["errors"]) - np.asarray(least["errors"]), np.asarray(own["words"])
    return _points(100 * more.sum() / words.sum(), *gain_interval(more, words))


def _points(value: float, low: float, high: float) -> str:
    return f"{value:.2f} ({low:.2f} to {high:.2f})"
