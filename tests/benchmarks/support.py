"""What the benchmarks share."""

import os
import subprocess
import sys
from pathlib import Path

SHARED = Path(__file__).parents[3] / "shared"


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


def scale_corpus(folder, words, distinct):
    """A synthetic corpus. One that the folder has already is used again."""
    file = Path(folder, f"scale-{words}-{distinct}.txt")
    if not file.exists():
        script, draft = SHARED / "tools" / "make_scale_corpus.py", file.with_suffix(".partial")
        cpu_seconds("python", script, draft, "--words", words, "--types", distinct)
        draft.rename(file)
    return file


def print_row(*cells, header=False):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print("|---|" + "--:|" * (len(cells) - 1))
