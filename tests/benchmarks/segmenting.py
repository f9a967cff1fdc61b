"""`morphlm segment` beside `morfessor-segment` and SentencePiece, in words per CPU second.

    python -m tests.benchmarks.segmenting FOLDER

All three read the same normalised text and start with no word cached. Starting the program is left
out. SentencePiece has a unigram model of the lexicon's size and only returns ids, where the other
two write text. FOLDER is for scratch files.
"""

import argparse
import contextlib
import time
from itertools import islice
from pathlib import Path

import sentencepiece

from morphlm import cli
from morphlm.subwords.lexicon import Lexicon
from tests.benchmarks.support import SHARED, cpu_seconds, print_row, scale_corpus


def ours(folder, text):
    with (
        (folder / "ours").open("w") as file,
        contextlib.redirect_stdout(file),
        contextlib.suppress(SystemExit),
    ):
        cli.main(["segment", str(folder), str(text), "--marking", "+m"])


def theirs(folder, text):
    options = ["-e", "utf-8", "-L", folder / "segmentation.txt", "--output-newlines"]
    options += ["--output-format", "{analysis} ", "--output-format-separator", " +"]
    return cpu_seconds("morfessor-segment", *options, "-o", folder / "theirs", text)


def pieces(model, text):
    with text.open(encoding="utf-8") as file:
        while lines := list(islice(file, 2000)):
            model.encode(lines, num_threads=1)


def best_of_three(function, *arguments):
    seconds = []
    for _ in range(3):
        started = time.process_time()
        function(*arguments)
        seconds.append(time.process_time() - started)
    return min(seconds)


def compare(title, source, folder):
    text, word = folder / "text", folder / "word"
    word.write_text("talo\n")
    cpu_seconds("morphlm", "normalize", source, output=text)
    cpu_seconds("morphlm", "learn-morphs", text, "--output", folder)
    sentencepiece.SentencePieceTrainer.train(
        input=text,
        model_prefix=folder / "pieces",
        vocab_size=len(Lexicon.load(str(folder)).counts),
        input_sentence_size=100_000,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(str(folder / "pieces.model"))
    package = -theirs(folder, word) + theirs(folder, text)
    sentence_piece, compiled = best_of_three(pieces, model, text), best_of_three(ours, folder, text)
    whole = cpu_seconds("morphlm", "segment", folder, text, "--marking", "+m")
    with (folder / "ours").open("rb") as one, (folder / "theirs").open("rb") as other:
        differing = sum(a.split() != b.split() for a, b in zip(one, other, strict=True))
    with text.open("rb") as file:
        words = sum(len(line.split()) for line in file)
    rates = [f"{words / seconds / 1000:,.0f}K" for seconds in (package, sentence_piece, compiled)]
    ratios = [f"{package / compiled:.0f}×", f"{sentence_piece / compiled:.1f}×"]
    print_row(title, f"{words:,}", *rates, *ratios, differing, f"{whole - compiled:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    titles = ["Text", "Words", "morfessor-segment", "SentencePiece", "morphlm", "Against Morfessor"]
    print_row(*titles, "Against SentencePiece", "Lines that differ", "Start, CPU s", header=True)
    compare("Real", SHARED / "data" / "finnish" / "modern", folder)
    compare("Synthetic", scale_corpus(folder, 14_400_000, 1_000_000), folder)


if __name__ == "__main__":
    main()
