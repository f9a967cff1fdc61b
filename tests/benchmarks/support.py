"""What the benchmarks share."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

SMALL_PLAIN = str(Path(__file__).parents[2] / "examples" / "small-plain.yaml")

# Within the data folder, which "The data" in docs/benchmarks.md describes.
CORPUS = "finnish/modern"
TEST_TEXT = "finnish/test.txt"
WORD_COUNTS = "finnish/wordfreq.counts.zst"


def parser_with_data(description):
    """Return a parser of arguments that has `--data`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--data", type=data_folder, default="data", help="the public data's folder (default: data)"
    )
    return parser


def data_folder(text):
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is no folder; see docs/benchmarks.md#the-data")
    return Path(text).absolute()


def cpu_seconds(program, *arguments, output=os.devnull):
    """Run one of this environment's programs."""
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    before = os.times()
    with open(output, "wb") as file:
        done = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def print_row(*cells, header=False):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print("|---|" + "--:|" * (len(cells) - 1))
