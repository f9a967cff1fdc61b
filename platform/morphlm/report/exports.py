"""The results as CSV and Markdown. Whatever a user has named stays text in both."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from morphlm.report.comparison import Panel
from morphlm.report.tables import Table

_COUNTS = ("tokens", "words", "sentences", "unknown_tokens")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$!#]")


def results_csv(panels: list[Panel]) -> str:
    """Each measure and context has columns of its own, so that unlike figures never share one."""
    rows = []
    for panel in panels:
        for entry, (low, high) in zip(panel.entries, panel.intervals, strict=True):
            row, model = entry.row, entry.model
            figures = {key: row[key] for key in ("nll", "per_token", "per_word")}
            figures |= {"per_word_low": low, "per_word_high": high}
            rows.append(
                {"run": entry.run, "model": row["model"], "marking": row["marking"]}
                | {"subwords": model.lexicon.name, "seed": model.settings["seed"]}
                | {"split": row["split"], "text": entry.text, "model_dir": row["model_dir"]}
                | {key: row[key] for key in _COUNTS}
                | {f"{row['measure']}_{row['context']}_{key}": x for key, x in figures.items()}
            )
    return _csv(dict.fromkeys(key for row in rows for key in row), rows)


def differences_csv(panels: list[Panel]) -> str:
    names = ("panel", "better", "worse", "lower_by", "low", "high", "caveats")
    values = (
        (panel.title, x.better.name, x.worse.name, x.lower_by, *x.interval, "; ".join(x.caveats))
        for panel in panels
        for x in panel.differences
    )
    return _csv(names, [dict(zip(names, row, strict=True)) for row in values])


def _csv(names: Iterable[str], rows: list[dict[str, Any]]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), list(names), quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _inert(value: Any) -> Any:
    """A spreadsheet would run `=1+1`, and would turn the marking `+m` into an error."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def markdown(tables: Iterable[Table], notes: Iterable[str], opening: Iterable[str] = ()) -> str:
    parts = list(map(_literal, opening))
    for table in tables:
        rule = ["--:" if n in table.figures else "---" for n in range(len(table.headings))]
        rows = [map(_literal, table.headings), rule, *(map(_literal, row) for row in table.rows)]
        lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        parts += [f"## {_literal(table.title)}", lines, _list(table.notes)]
    parts.append(_list(notes))
    return "\n\n".join(filter(None, parts)) + "\n"


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {_literal(item)}" for item in items)


def _literal(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
