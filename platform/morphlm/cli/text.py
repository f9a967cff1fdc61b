"""`normalize`, `segment` and `join`. They import neither torch nor Ray."""

from enum import StrEnum
from typing import Annotated

import typer

from morphlm import console
from morphlm.cli.streams import MARKED_INPUT_HELP, File, MarkedInput, read_lines, write_lines
from morphlm.settings import InputMarking, MarkingName, NormalizeSettings

Step = StrEnum("Step", list(NormalizeSettings.model_fields))  # type: ignore[misc]


def normalize(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...", help="Files, folders or globs. Default: standard input."
        ),
    ] = None,
    skip: Annotated[list[Step] | None, typer.Option(help="A step to turn off. Repeatable.")] = None,
    marking: MarkedInput = None,
) -> None:
    """Print one normalised sentence per line."""
    from morphlm.text.files import find_files
    from morphlm.text.normalization import Normalizer

    normalizer = Normalizer(NormalizeSettings(**{step.value: False for step in skip or ()}))
    files = [file for s in sources or ["-"] for file in ([s] if s == "-" else find_files([s]))]
    dropped = 0
    for file in files:
        for lines in read_lines(file, marking):
            sentences = list(filter(None, map(normalizer, lines)))
            dropped += len(lines) - len(sentences)
            write_lines(sentences)
    if dropped:
        console.note(f"lines without words dropped: {dropped:,}")


def segment(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A model or lexicon folder.")],
    file: File = None,
    marking: Annotated[
        MarkingName | None, typer.Option(help="Default: the model's, or else +m+.")
    ] = None,
    normalize: Annotated[bool, typer.Option(help="Normalise first, as the model does.")] = True,
    input_marking: Annotated[InputMarking | None, typer.Option(help=MARKED_INPUT_HELP)] = None,
) -> None:
    """Split words into marked morphs, one line out per line in."""
    from morphlm import storage
    from morphlm.models import description
    from morphlm.subwords.lexicon import Lexicon
    from morphlm.subwords.marked_text import segmenter
    from morphlm.subwords.markings import MARKINGS
    from morphlm.text.normalization import Normalizer, load_settings

    lexicon = Lexicon.load(folder)
    if marking is None:
        is_model = storage.exists(storage.join(folder, description.FILE))
        marking = description.Description.load(folder).marking if is_model else "+m+"
    mark = segmenter(lexicon, MARKINGS[marking])
    normalizer = Normalizer(load_settings(folder))
    # Without normalising, the text is taken as it is, so that `join` can restore any of it.
    given = input_marking or (None if normalize else "none")
    for lines in read_lines(file, given, "--input-marking"):
        write_lines(map(mark, map(normalizer, lines) if normalize else lines))


def join(
    file: File = None,
    marking: Annotated[MarkingName, typer.Option(help="The input's marking.")] = "+m+",
) -> None:
    """Join marked morphs into words: the inverse of segment."""
    for lines in read_lines(file, marking):
        write_lines(lines)
