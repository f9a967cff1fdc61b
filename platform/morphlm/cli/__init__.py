"""The `morphlm` command. Each command imports what it needs when it runs, so help is instant."""

import io
import sys
from collections.abc import Sequence

import typer

from morphlm import console
from morphlm.cli import (
    benchmark,
    check,
    experiments,
    inspection,
    models,
    morphs,
    rescoring,
    scores,
    text,
)
from morphlm.errors import InputError

app = typer.Typer(
    help="Subword language models of morphologically rich languages, on Ray.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    experiments.run,
    experiments.prepare,
    experiments.train,
    experiments.evaluate,
    experiments.sweep,
    experiments.report,
    experiments.ui,
    experiments.clean,
    inspection.inspect,
    text.normalize,
    morphs.learn_morphs,
    text.segment,
    text.join,
    scores.score,
    scores.perplexity,
    rescoring.rescore,
    models.export,
    models.register,
    check.check,
    benchmark.benchmark,
):
    app.command()(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors)  # whatever the locale
    try:
        app(arguments, prog_name="morphlm")
    except InputError as error:
        console.error(str(error))
        sys.exit(error.status)
