"""The same training under Ray Train and under torchrun, with workers of one thread each.

    python -m tests.benchmarks.launchers CORPUS OUTPUT

The two take turns. A run's figure is its tokens over its seconds after the curve's first point,
so that starting up is left out. torchrun's meeting point listens on every interface while it runs.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import harmonic_mean

from morphlm.pipeline.cluster import LOOPBACK
from morphlm.training.curve import read_curve
from tests.benchmarks.support import cpu_seconds, print_row

STEPS = {1: 50, 2: 90}  # by the number of workers
ROUNDS = 2


def under_ray(corpus, output, workers):
    shutil.rmtree(output / "models", ignore_errors=True)
    keys = ["models=transformer_xl", "markings=+m", f"workers={workers}", "device=cpu"]
    keys += [f"corpus={corpus}", f"output={output}", f"train.steps={STEPS[workers]}"]
    os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps({"CPU": workers})
    cpu_seconds("morphlm", "run", "small", *keys)
    return read_curve(str(next(output.glob("models/*"))))


def under_torchrun(output, workers):
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={workers}"]
    command += ["--master-addr=127.0.0.1", "-m", __spec__.name, next(output.glob("tokens/left-*"))]
    env = os.environ | LOOPBACK | {"OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=env))


def one_rank(tokens):
    import torch.distributed as dist

    from morphlm.training.ranks import Ranks
    from tests.benchmarks.tasks import curve_of

    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    if curve := curve_of(tokens, {"train.steps": STEPS[size]}, Ranks(rank, size, rank)):
        print(json.dumps(curve))
    dist.destroy_process_group()


def main(corpus, output):
    if output.exists():
        sys.exit(f"{output} exists, and its models would be deleted. Name a new folder")
    print_row("Workers", "Ray Train, tokens/s", "torchrun, tokens/s", "Ratio", header=True)
    for workers in [*STEPS] * ROUNDS:
        curves = under_ray(corpus, output, workers), under_torchrun(output, workers)
        assert len({curve[-1]["validation_loss"] for curve in curves}) == 1, "the same training"
        ray, plain = (harmonic_mean([p["tokens_per_second"] for p in x[1:]]) for x in curves)
        print_row(workers, f"{ray:,.0f}", f"{plain:,.0f}", f"{ray / plain:.3f}")


if __name__ == "__main__":
    if "RANK" in os.environ:
        one_rank(Path(sys.argv[1]))
    else:
        main(sys.argv[1], Path(sys.argv[2]).absolute())
