import json

import pytest
import torch

from morphlm.check import hardware, networks, suite
from morphlm.check.findings import Failed, Finding
from morphlm.errors import InputError
from morphlm.pipeline.cluster import device_check
from morphlm.pipeline.cluster.resources import Placement
from morphlm.recipe import load_recipe
from morphlm.training.engine import Engine
from tests.training.support import DEVICES, NEEDS_REAL_GPU, no_compiler, without_compiling

QUICK = ["demo", "train.compile=false"]


def statuses(done):
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    return {check["name"]: check["status"] for check in report["checks"]}


@DEVICES
def test_a_sound_machine_passes(cli, device):
    done = cli("check", *QUICK, "models=transformer_xl,bert,lstm", f"device={device}", "--json")
    parts = ["steps", "scores", *["full size"] * (device == "cuda")]
    passed = [f"{model} {part}" for model in ("transformer_xl", "bert", "lstm") for part in parts]
    assert statuses(done).items() >= dict.fromkeys(passed, "ok").items(), done.stdout
    assert statuses(done)["CUDA"] == ("ok" if device == "cuda" else "skipped")
    assert done.returncode == 0


@DEVICES
def test_a_marking_with_its_own_network_is_checked_whatever_the_device_draws(
    cli, monkeypatch, device
):
    real, streams = networks.Snapshot._begin, {}

    def begin(self, is_noisy):  # as a GPU draws other numbers than a CPU from one seed
        seed = streams.setdefault(self, len(streams))
        with monkeypatch.context() as patch:
            patch.setattr(torch, "manual_seed", lambda _: torch.random.manual_seed(seed))
            real(self, is_noisy)

    monkeypatch.setattr(networks.Snapshot, "_begin", begin)
    keys = ["transformer_xl.+m.last_layer_embedding=true", f"device={device}"]
    found = statuses(cli("check", *QUICK, *keys, "--json"))
    assert {name: status for name, status in found.items() if name.endswith("steps")} == {
        "transformer_xl steps": "ok", "transformer_xl +m steps": "ok", "bert steps": "ok",
    }  # fmt: skip


def test_rounding_to_bfloat16_is_no_failure_in_a_gradient_that_should_cancel():
    """A key bias's gradient is 0 in float32, and grows with the width in bfloat16."""
    keys = {"train.precision": "bfloat16", "bert.width": 256, "bert.batch_unit": "sentences"}
    bert = load_recipe("demo", keys).network("bert")
    checks = networks.NetworkChecks("bert", bert, "sentence", torch.device("cpu"), layers=1)
    assert checks.steps().startswith("3 steps in bfloat16 agree")


@NEEDS_REAL_GPU
def test_base_passes_on_this_gpu(cli):
    done = cli("check", "base")
    assert done.returncode == 0, done.stdout


def test_each_failure_is_named_and_the_other_checks_still_run(cli, monkeypatch):
    real_parts, real_scores = Engine._with_memory, networks._logprobs

    def forgetting(self, batch, memory):  # only the device under test accumulates
        return real_parts(self, batch, None if len(batch.micro_batches) > 1 else memory)

    monkeypatch.setattr(Engine, "_with_memory", forgetting)
    monkeypatch.setattr(networks, "_logprobs", lambda n, t, f: real_scores(n, t, f) + 0.01 * len(t))
    done = cli("check", *QUICK, "device=cpu")
    assert done.returncode == 2
    assert "failed  transformer_xl steps: at step 2, the " in done.stdout
    assert "ok      bert steps" in done.stdout
    assert "failed  bert scores: a token's log-probability is off by 0.02" in done.stdout
    assert "(transformer_xl steps, transformer_xl scores, bert scores)" in done.stderr


def test_compile_true_needs_a_compiler_and_checks_the_fast_path(cli, monkeypatch):
    keys = ["demo", "models=lstm", "device=cpu", "train.compile=true", "train.rows=2"]
    with no_compiler():
        assert statuses(cli("check", *keys, "--json"))["compiler"] == "failed"
    without_compiling(monkeypatch)
    assert "ok      lstm full size: steps fit, on the fast path" in cli("check", *keys).stdout


@pytest.mark.parametrize(
    ("driver", "torchs", "cause"),
    [
        (None, "13.0", "no NVIDIA driver finds a GPU"),
        ((12, 8), "13.0", "supports CUDA 12.8, and torch needs 13.0. Install driver 580"),
        ((13, 0), None, "is built without CUDA"),
        ((13, 1), "13.0", "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_an_unusable_gpu_is_named_with_its_cause(cli, monkeypatch, driver, torchs, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", torchs)
    monkeypatch.setattr(hardware, "drivers_cuda", lambda: driver)
    done = cli("check", "device=cuda" if driver is None else "device=auto")  # and no recipe
    failure, rest = done.stdout.splitlines()
    assert (done.returncode, rest) == (2, "skipped models: they need the GPU")
    assert failure.startswith("failed  driver: ")
    assert cause in failure


def test_processes_sum_together_and_a_hang_is_cut_short(monkeypatch):
    assert hardware.check_collectives("gloo", 2) == "2 processes agree on a sum"
    monkeypatch.setattr(hardware, "_COLLECTIVE_SECONDS", 0)
    with pytest.raises(Failed, match="did not end"):
        hardware.check_collectives("gloo", 2)


def test_the_short_form_takes_only_steps():
    recipe = load_recipe("demo", {"device": "cpu"})
    passed = [x.name for x in suite.run_checks(recipe, short=True) if x.status == "ok"]
    assert passed == ["transformer_xl steps", "bert steps"]


def test_a_job_stops_for_its_gpu_and_only_warns_of_a_model(monkeypatch, capsys):
    findings = [Finding("bert steps", "failed", "it is off")]
    monkeypatch.setattr(device_check, "check_on_node", lambda *_, short: findings)
    arguments = load_recipe("base"), Placement("cuda", (1, 1), 1, 1)
    device_check.check_first_gpu(*arguments)
    assert "on the GPU node, bert steps: it is off" in capsys.readouterr().err
    findings.append(Finding("CUDA", "failed", "no kernel image"))
    with pytest.raises(InputError, match="the GPU node's CUDA: no kernel image"):
        device_check.check_first_gpu(*arguments)
