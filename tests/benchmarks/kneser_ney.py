"""Each Transformer-XL of a run beside a Kneser-Ney 5-gram model of the same tokens.

    python -m tests.benchmarks.kneser_ney OUTPUT

The run needs `marked_text=true`. "Unseen" is the test text less its sentences in training.
"""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import morphlm
from morphlm.subwords.markings import MARKINGS
from morphlm.training.curve import read_curve
from tests.benchmarks.support import SHARED, print_row


def kneser_ney(train, *texts):
    command = [sys.executable, SHARED / "tools" / "kneser_ney.py", train, *texts]
    return map(json.loads, subprocess.check_output(command, text=True).splitlines())


def compare(output, marking, rows, unseen_file):
    [text] = output.glob(f"text/{MARKINGS[marking].slug}-*")
    train, validation, test = (text / f"{split}.txt" for split in ("train", "validation", "test"))
    seen = set(train.read_text("utf-8").splitlines())
    unseen = [line for line in test.read_text("utf-8").splitlines() if line not in seen]
    unseen_file.write_text("\n".join(unseen), "utf-8")
    model = output / rows[0]["model_dir"]
    nlls = [*(row["nll"] for row in rows), -sum(morphlm.load(model).score(unseen, marking=marking))]
    baselines = list(kneser_ney(train, validation, test, unseen_file))
    assert [row["tokens"] for row in rows] == [x["tokens"] for x in baselines[:2]]

    last = read_curve(str(model.parent))[-1]
    for name, nll, baseline in zip(("validation", "test", "unseen"), nlls, baselines, strict=True):
        ours, theirs = math.exp(nll / baseline["tokens"]), baseline["per_token"]
        spent = f"{last['seconds'] / 60:.1f}", f"{last['epoch']:.1f}"
        figures = f"{ours:.1f}", f"{theirs:.1f}", f"{1 - ours / theirs:.1%}"
        print_row(f"`{marking}`", *spent, name, *figures)


def main(output):
    results = json.loads((output / "results.json").read_text())["results"]
    causal = [row for row in results if row["model"] == "transformer_xl"]
    print_row("Marking", "Minutes", "Epochs", "Text", "Ours", "Kneser-Ney", "Lower by", header=True)
    for marking in dict.fromkeys(row["marking"] for row in causal):
        with tempfile.TemporaryDirectory() as folder:
            rows = [row for row in causal if row["marking"] == marking]
            compare(output, marking, rows, Path(folder, "unseen.txt"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
