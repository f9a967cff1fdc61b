"""`score` and `perplexity`."""

import json
from typing import Annotated

import typer

from morphlm import storage
from morphlm.cli.streams import File, MarkedInput, read_lines, write_lines
from morphlm.errors import InputError
from morphlm.settings import Device, Masking

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with the counts.")]
MaskingOption = Annotated[
    Masking,
    typer.Option(help="BERT hides the token alone, the rest of its word too, or all to its right."),
]
DeviceOption = Annotated[Device, typer.Option(help="auto takes a GPU if there is one.")]


def score(
    model: Model,
    file: File = None,
    as_json: AsJson = False,
    marking: MarkedInput = None,
    masking: MaskingOption = "token",
    device: DeviceOption = "auto",
) -> None:
    """Print each line's natural-log probability, one line out per line in."""
    from morphlm import console
    from morphlm.scoring.scorer import Scorer

    scorer, unknown = Scorer.open(model, device), 0
    for lines in read_lines(file, marking):
        rows = scorer.score_lines(lines, masking).to_pylist()
        unknown += sum(row["unknown_tokens"] for row in rows)
        write_lines(json.dumps(row) if as_json else f"{row['logprob']:.6f}" for row in rows)
    if unknown:
        console.warn(f"unknown tokens: {unknown:,} (characters not seen in training, or <unk>)")


def perplexity(
    model: Model,
    file: File = None,
    as_json: AsJson = False,
    marking: MarkedInput = None,
    masking: MaskingOption = "token",
    device: DeviceOption = "auto",
) -> None:
    """Print a text's perplexity, or BERT's pseudo-perplexity."""
    from morphlm.scoring.scorer import Scorer
    from morphlm.scoring.totals import Totals

    scorer, totals = Scorer.open(model, device), Totals()
    measure = scorer.measure(masking)
    sentences = map(scorer.normalize.sentences, read_lines(file, marking))
    for scores in scorer.evaluate(sentences, masking):
        totals = totals.plus(scores)
    if not totals.sentences:
        where = storage.redacted(file or "standard input")
        raise InputError(where, "is empty: it has no words", "Give text, a sentence a line")
    description = scorer.model.description
    names = {"model": description.model, "marking": description.marking}
    figures = names | totals.figures(measure, description.context)
    if as_json:
        write_lines([json.dumps(figures)])
    else:
        write_lines(
            f"{name:<16}{value:.4f}" if isinstance(value, float) else f"{name:<16}{value}"
            for name, value in figures.items()
        )
