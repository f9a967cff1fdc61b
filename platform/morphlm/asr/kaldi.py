"""Kaldi's text archives: on each line a key, and then words or a number."""

from collections.abc import Iterable, Iterator, Mapping

from morphlm import storage
from morphlm.asr.lists import COST_SUFFIX, Hypothesis, Line, cost_of
from morphlm.errors import InputError
from morphlm.text.lines import read_blocks

TEXT, REFERENCES = "text", "ref"


def read_archive(location: str) -> dict[str, Line]:
    entries: dict[str, Line] = {}
    for block in read_blocks(location):
        for number, line in enumerate(block.lines):
            if parts := line.split(None, 1):
                entry = Line(block.where(number), "".join(parts[1:]).strip())
                if (first := entries.setdefault(parts[0], entry)) is not entry:
                    cause = f"{parts[0]} is already at {first.where}"
                    raise InputError(entry.where, cause, "Remove one of the two")
    return entries


def write_archive(location: str, entries: Iterable[tuple[str, object]]) -> None:
    with storage.writing(location) as file:
        file.writelines(f"{key} {value}".rstrip().encode() + b"\n" for key, value in entries)


def cost_files(folder: str) -> list[str]:
    return [x for x in storage.names(folder) if x.endswith(COST_SUFFIX) and not x.startswith(".")]


def read_hypotheses(folder: str) -> list[Hypothesis]:
    remedy = f"Give a folder with Kaldi's archives `{TEXT}` and `NAME{COST_SUFFIX}`, or a JSON file"
    hypotheses = {x.key: x for x in _keyed(read_archive(storage.require(folder, TEXT, remedy)))}
    for name in cost_files(folder):
        costs = read_archive(location := storage.join(folder, name))
        for key, line in costs.items():
            if key not in hypotheses:
                remedy = "Remove the line, or add the hypothesis"
                raise InputError(line.where, f"{key} is not in `{TEXT}`", remedy)
            hypotheses[key].costs[name] = cost_of(line.text, key, line.where)
        if missing := next((key for key in hypotheses if key not in costs), None):
            remedy = "Add it, or remove the hypothesis"
            raise InputError(storage.redacted(location), f"has no cost for {missing}", remedy)
    return list(hypotheses.values())


def _keyed(texts: Mapping[str, Line]) -> Iterator[Hypothesis]:
    for key, line in texts.items():
        utterance, _, rank = key.rpartition("-")
        if not (utterance and rank.isdecimal() and len(rank) < 19):
            remedy = "Key each hypothesis as UTTERANCE-RANK, as in talk7-1"
            raise InputError(line.where, f"the key {key[:80]} does not end in a rank", remedy)
        yield Hypothesis(key, line.where, utterance, int(rank), line.text)
