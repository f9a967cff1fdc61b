"""The same training under Ray Train and under torchrun, with workers of one thread each.

    python -m tests.benchmarks.launchers CORPUS OUTPUT

A shared machine's speed drifts by more than the difference, so both trainings are started and then
take turns of a second, with every process of the other suspended. torchrun's meeting point listens
on every interface while it runs.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import harmonic_mean

import psutil

from morphlm.pipeline.cluster.embedded import LOOPBACK
from morphlm.training.curve import read_curve
from tests.benchmarks.support import SMALL_PLAIN, print_row

STEPS, SAVE_EVERY = 240, 40
TIMED = range(70, 201)  # steps at which both are sure to be taking turns


class Training:
    """Suspended, with all of its processes, from its first checkpoint on."""

    def __init__(self, arguments, env, folder):
        self.process = psutil.Popen(
            [sys.executable, "-m", *arguments], env=os.environ | env, stdout=subprocess.PIPE
        )
        while not any(folder.glob("*/checkpoints/step-*")):
            assert self.process.poll() is None, "it ended before its first checkpoint"
            time.sleep(0.2)
        self.family = [self.process, *self.process.children(recursive=True)]
        self.tell(psutil.Process.suspend)

    def tell(self, action):
        for member in self.family:
            with suppress(psutil.NoSuchProcess):
                action(member)

    def finish(self):
        self.tell(psutil.Process.resume)
        printed, _ = self.process.communicate()
        assert self.process.returncode == 0
        return printed


def under_ray(corpus, output, workers):
    keys = ["models=transformer_xl", "markings=+m", f"workers={workers}", "device=cpu"]
    keys += [f"corpus={corpus}", f"output={output}"]
    keys += [f"train.steps={STEPS}", f"train.checkpoint_every={SAVE_EVERY}"]
    env = {"RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": workers})}
    return Training(["morphlm", "run", SMALL_PLAIN, *keys], env, output / "models")


def under_torchrun(output, workers):
    (folder := output / "torchrun").mkdir()
    command = ["torch.distributed.run", f"--nproc-per-node={workers}", "--master-addr=127.0.0.1"]
    command += ["-m", __spec__.name, next(output.glob("tokens/left-*"))]
    return Training(command, LOOPBACK | {"OMP_NUM_THREADS": "1", "TMPDIR": str(folder)}, folder)


def one_rank(tokens):
    import torch.distributed as dist

    from morphlm.training.ranks import Ranks
    from tests.benchmarks.tasks import curve_of

    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    keys = {"train.steps": STEPS, "train.checkpoint_every": SAVE_EVERY}
    if curve := curve_of(tokens, keys, Ranks(rank, size, rank)):
        print(json.dumps(curve))
    dist.destroy_process_group()


def curves(corpus, output, workers):
    both = under_ray(corpus, output, workers), under_torchrun(output, workers)
    while both[1].process.poll() is None and not any(output.glob("models/*/manifest.json")):
        for training in both:
            training.tell(psutil.Process.resume)
            time.sleep(1)
            training.tell(psutil.Process.suspend)
    _, printed = (training.finish() for training in both)
    return read_curve(str(next(output.glob("models/*")))), json.loads(printed)


def main(corpus, output):
    if output.exists():
        sys.exit(f"{output} exists. Name a new folder")
    print_row("Workers", "Ray Train, tokens/s", "torchrun, tokens/s", "Ratio", header=True)
    for workers in (1, 2):
        both = curves(corpus, output / str(workers), workers)
        assert len({curve[-1]["validation_loss"] for curve in both}) == 1, "the same training"
        ray, plain = (
            2 * harmonic_mean([p["tokens_per_second"] for p in curve if p["step"] in TIMED])
            for curve in both
        )
        print_row(workers, f"{ray:,.0f}", f"{plain:,.0f}", f"{ray / plain:.3f}")


if __name__ == "__main__":
    if "RANK" in os.environ:
        one_rank(Path(sys.argv[1]))
    else:
        main(sys.argv[1], Path(sys.argv[2]).absolute())
