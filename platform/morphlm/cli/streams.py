"""What the text and scoring commands share: their input, its options, and their output."""

import sys
from collections.abc import Iterable, Iterator
from typing import Annotated

import typer

from morphlm.settings import InputMarking

File = Annotated[
    str | None,
    typer.Argument(
        metavar="[FILE]", help="UTF-8 text: plain, gzip or zstd. Default: standard input."
    ),
]
MARKED_INPUT_HELP = "The input is segmented with this marking: join it first. none: it is not."
MarkedInput = Annotated[InputMarking | None, typer.Option("--marking", help=MARKED_INPUT_HELP)]


def read_lines(
    file: str | None, marking: str | None, option: str = "--marking"
) -> Iterator[list[str]]:
    """Blocks of lines, with any marks joined or refused."""
    from morphlm.subwords.marked_text import unmarked
    from morphlm.text.lines import read_blocks

    blocks = read_blocks(None if file == "-" else file)
    return (block.lines for block in unmarked(blocks, marking, f"{option} {{}}"))


def write_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()
