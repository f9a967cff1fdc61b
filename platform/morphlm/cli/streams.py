"""What the text and scoring commands share: their input, its options, and their output."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Annotated, Any

import typer

from morphlm.settings import InputMarking, NormalizeSettings

File = Annotated[
    str | None,
    typer.Argument(
        metavar="[FILE]", help="UTF-8 text: plain, gzip or zstd. Default: standard input."
    ),
]
MARKED_INPUT_HELP = "The input is segmented with this marking: join it first. none: it is not."
MarkedInput = Annotated[InputMarking | None, typer.Option("--marking", help=MARKED_INPUT_HELP)]
Sources = Annotated[
    list[str] | None,
    typer.Argument(metavar="[FILE]...", help="Files, folders or globs. Default: standard input."),
]
Step = StrEnum("Step", list(NormalizeSettings.model_fields))  # type: ignore[misc]
Skip = Annotated[
    list[Step] | None, typer.Option(help="A normalisation step to turn off. Repeatable.")
]


def normalize_settings(skip: list[Step] | None) -> NormalizeSettings:
    return NormalizeSettings(**{step.value: False for step in skip or ()})


def find_sources(sources: list[str] | None) -> list[str]:
    from morphlm.text.files import find_files

    found = ([s] if s == "-" else find_files([s]) for s in sources or ["-"])
    return [file for files in found for file in files]


def read_lines(
    file: str | None, marking: str | None, option: str = "--marking"
) -> Iterator[Sequence[str]]:
    """Blocks of lines, with any marks joined or refused."""
    from morphlm.subwords.marked_input import unmarked
    from morphlm.text.lines import read_blocks

    blocks = read_blocks(None if file == "-" else file)
    return (block.lines for block in unmarked(blocks, marking, f"{option} {{}}"))


def write_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def write_strings(lines: Any) -> None:
    """Lines in an Arrow array."""
    from morphlm.arrays import as_lines

    sys.stdout.buffer.write(as_lines(lines))
    sys.stdout.buffer.flush()
