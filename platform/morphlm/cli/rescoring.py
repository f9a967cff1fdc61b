"""`rescore`."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any

import typer

from morphlm import console
from morphlm.cli.scores import (
    MODEL_HELP,
    DeviceOption,
    MaskingOption,
    Workers,
    check_output,
    model_folder,
    scoring,
)
from morphlm.cli.streams import MarkedInput, write_lines
from morphlm.errors import InputError
from morphlm.settings import InputMarking

_LINES_AT_ONCE = 4000


def _option(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def rescore(
    nbest: Annotated[
        str, typer.Argument(metavar="NBEST", help="A folder of Kaldi archives, or a JSON file.")
    ],
    models: Annotated[
        list[str] | None, _option("--model", metavar="MODEL", help=f"{MODEL_HELP} Repeatable.")
    ] = None,
    ref: Annotated[str | None, _option(metavar="FILE", help="Default: NBEST/ref.")] = None,
    weights: Annotated[
        str | None,
        _option(metavar="NAME=W,…", help="For cost files, model1…, insertion, unk and rank."),
    ] = None,
    dev: Annotated[str | None, _option(metavar="NBEST", help="Lists to tune weights on.")] = None,
    dev_ref: Annotated[str | None, _option(metavar="FILE", help="Their references.")] = None,
    output: Annotated[str | None, _option(metavar="DIR", help="For the reranked lists.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures instead.")] = False,
    marking: MarkedInput = None,
    ref_marking: Annotated[
        InputMarking | None,
        typer.Option(help="The references' marking, or none. Default: --marking, if they show it."),
    ] = None,
    masking: MaskingOption = "token",
    device: DeviceOption = "auto",
    workers: Workers = None,
) -> None:
    """Rerank a speech recogniser's n-best lists, and print each utterance's best words."""
    import numpy as np

    from morphlm.asr import output as archives
    from morphlm.asr import rescoring
    from morphlm.asr.reading import read_lists
    from morphlm.asr.weights import model_names, parse_weights
    from morphlm.models.description import Description

    if dev and weights is not None:
        raise InputError("--dev", "is for tuning weights, and --weights gives them", "Give one")
    if dev_ref and not dev:
        raise InputError("--dev-ref", "has no lists to go with", "Give --dev too")
    folders = [model_folder(location) for location in models or ()]
    lists, development = read_lists(nbest, ref, marking, ref_marking=ref_marking), None
    if dev:
        development = read_lists(dev, dev_ref, marking, ref_marking=ref_marking)
    rescoring.check(lists, development, weights is not None, len(folders))
    given = None if weights is None else parse_weights(weights, lists.costs, len(folders))
    is_masked = {folder: Description.load(folder).is_masked for folder in folders}
    if output:
        check_output(output)
        archives.check_output(output, filter(None, (nbest, dev)))

    with scoring(workers if folders else None, device) as rows:

        def logprobs(folder: str, texts: Sequence[str]) -> Any:
            blocks = (texts[x : x + _LINES_AT_ONCE] for x in range(0, len(texts), _LINES_AT_ONCE))
            scored = rows(folder, blocks, masking if is_masked[folder] else "token", None)
            return np.fromiter((row["logprob"] for some in scored for row in some), float)

        done = rescoring.rescore(lists, [partial(logprobs, x) for x in folders], given, development)
    if output:
        archives.write_output(
            output, done, dict(zip(model_names(len(folders)), folders, strict=True))
        )
    if as_json:
        write_lines([json.dumps(done.figures, ensure_ascii=False)])
    else:
        write_lines(f"{utterance} {text}".rstrip() for utterance, text in done.winners())
        console.note("\n".join(_summary(done.figures)))
    if lists.references and archives.is_reranked(nbest):
        console.warn("these lists were reranked, so their first pass is not the recogniser's")
    if done.warning:
        console.warn(done.warning)
    if done.origin == rescoring.SAME:
        console.warn("the weights were tuned on these references, which flatters them; see --dev")


def _summary(figures: dict[str, Any]) -> Iterator[str]:
    from morphlm.asr.word_errors import KINDS

    weights = ",".join(f"{name}={weight:g}" for name, weight in figures["weights"].items())
    yield f"weights, {figures['weights_are']}: {weights}"
    if "words" in figures:
        for name in ("first_pass", "rescored", "oracle"):
            kinds = ", ".join(f"{figures[f'{name}_{kind}']:,} {kind}" for kind in KINDS.values())
            rate = f"{figures[f'{name}_wer']:6.2f}%  {figures[f'{name}_errors']:,} errors"
            yield f"{name.replace('_', ' '):<11}{rate} in {figures['words']:,} words: {kinds}"
        low, high = figures["gain_interval"]
        yield f"gain: {figures['gain']:.2f} points (95% interval {low:.2f} to {high:.2f})"
