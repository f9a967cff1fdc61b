"""Which figures stand side by side, how they differ, and how sure that is."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

import numpy as np

from morphlm.report.entries import Entry
from morphlm.scoring.bootstrap import Interval, interval, resampled_rates

T = TypeVar("T")
_LARGEST_LOG = 709.0  # of a float


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


@dataclass(frozen=True)
class Difference:
    """How much lower `better`'s figure per word is, as a share of `worse`'s."""

    better: Entry
    worse: Entry
    lower_by: float
    interval: Interval
    caveats: list[str]

    @property
    def is_clear(self) -> bool:
        return self.interval.low > 0


@dataclass(frozen=True)
class Panel:
    """The entries of one measure and context, on one text."""

    entries: list[Entry]
    intervals: list[Interval]
    """Of each entry's figure per word."""
    differences: list[Difference]
    title: str

    @property
    def split(self) -> str:
        return str(self.entries[0].row["split"])


def compare(entries: list[Entry]) -> list[Panel]:
    """Test panels come first."""
    panels = grouped(entries, lambda e: (*_kind(e), e.text))
    panels.sort(key=lambda panel: (panel[0].row["split"] != "test", not panel[0].is_causal))
    return [_panel(panel, _title(panel, panels)) for panel in panels]


def _kind(entry: Entry) -> tuple[str, str, str]:
    return entry.row["measure"], entry.row["context"], entry.row["split"]


def _title(panel: list[Entry], panels: list[list[Entry]]) -> str:
    measure, context, split = _kind(panel[0])
    texts = list(dict.fromkeys(x[0].text for x in panels if x[0].row["split"] == split))
    which = f" {texts.index(panel[0].text) + 1}" if len(texts) > 1 else ""
    return f"{measure.replace('_', '-').capitalize()} on {split} text{which}, context={context}"


def _panel(entries: list[Entry], title: str) -> Panel:
    losses, counts = zip(*(entry.sentences() for entry in entries), strict=True)
    rates_M = np.sum(losses, axis=1) / counts[0].sum()
    rates_RM = resampled_rates(np.stack(losses, axis=1), counts[0])
    differences = []
    for a, b in combinations(np.argsort(rates_M, kind="stable"), 2):
        if entries[a].is_causal or entries[a].tokenization == entries[b].tokenization:
            lower_by = -math.expm1(rates_M[a] - rates_M[b])
            spread = interval(-np.expm1(np.minimum(rates_RM[:, a] - rates_RM[:, b], _LARGEST_LOG)))
            caveats = list(_caveats(entries[a], entries[b]))
            differences.append(Difference(entries[a], entries[b], lower_by, spread, caveats))
    intervals = [interval(np.exp(np.minimum(rates_R, _LARGEST_LOG))) for rates_R in rates_RM.T]
    return Panel(entries, intervals, differences, title)


def _caveats(a: Entry, b: Entry) -> Iterator[str]:
    if a.row["unknown_tokens"] != b.row["unknown_tokens"]:
        counts = f"{a.row['unknown_tokens']:,} and {b.row['unknown_tokens']:,}"
        yield f"not like for like: {counts} unknown tokens"
    if len({entry.model.tokens.inputs.get("corpus") for entry in (a, b)} - {None}) > 1:
        yield "trained on different text"


def what_does_not_compare(panels: list[Panel]) -> Iterator[str]:
    firsts = [panel.entries[0] for panel in panels]
    if len({entry.row["measure"] for entry in firsts}) > 1:
        yield (
            "Perplexity and pseudo-perplexity do not compare: BERT sees both sides of each token."
        )
    if len({entry.row["context"] for entry in firsts if entry.is_causal}) > 1:
        yield "Figures of different contexts do not compare: a stream model sees earlier sentences."
    for same_split in grouped(panels, lambda panel: panel.split):
        texts = grouped((e for panel in same_split for e in panel.entries), lambda e: e.text)
        if len(texts) > 1:
            runs = "; ".join(", ".join(dict.fromkeys(e.run or e.name for e in x)) for x in texts)
            yield (
                f"Figures on different {same_split[0].split} texts do not compare, and these "
                f"differ in the text or in its normalisation: {runs}."
            )
    unlike = [p.entries[0] for p in panels if len({e.tokenization for e in p.entries}) > 1]
    if any(entry.is_causal for entry in unlike):
        yield "Across markings or lexicons, figures per token do not compare. Those per word do."
    if not all(entry.is_causal for entry in unlike):
        yield (
            "BERT's figures do not compare across markings or lexicons, even per word. Finer "
            "splits flatter them, and under +m+ the neighbours' marks give away a token's own."
        )
    if any(len({entry.row["unknown_tokens"] for entry in p.entries}) > 1 for p in panels):
        yield (
            "Models with different numbers of unknown tokens do not quite compare: an unknown "
            "token stands for any character, and so is scored as an easier event."
        )
