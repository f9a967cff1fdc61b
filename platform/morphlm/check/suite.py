"""Choosing and running the checks that a recipe needs. A model's failure does not stop the rest."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import torch

from morphlm.check import hardware
from morphlm.check.findings import HARDWARE, Failed, Finding
from morphlm.check.networks import NetworkChecks
from morphlm.errors import InputError
from morphlm.models.spec import NetworkSettings
from morphlm.settings import Recipe
from morphlm.training.fast_path import compiler_failure, reason_of


def run_checks(recipe: Recipe, short: bool = False) -> Iterator[Finding]:
    """Run the checks in order. `short`, for a job's start, checks the GPU and one-layer steps."""
    variants = list(_variants(recipe))
    for model in set(recipe.models) - {model for _, model, _ in variants}:
        yield Finding(model, "skipped", "it is made on CPUs, and has no training steps to check")
    if not variants:
        return
    has_gpu = torch.cuda.is_available() or hardware.drivers_cuda() is not None
    on_gpu = recipe.device == "cuda" or (recipe.device == "auto" and has_gpu)
    for name, check in zip(HARDWARE, (hardware.check_driver, hardware.check_cuda), strict=True):
        finding = (
            _run(name, check) if on_gpu else Finding(name, "skipped", "training is on the CPU")
        )
        yield finding
        if finding.status == "failed":
            yield Finding("models", "skipped", "they need the GPU")
            return
    if (gpus := torch.cuda.device_count() if on_gpu else 0) > 1 and not short:
        yield _run("NCCL", partial(hardware.check_collectives, "nccl", gpus))
    elif not short:
        yield Finding("NCCL", "skipped", "it needs two GPUs")

    device = torch.device("cuda" if on_gpu else "cpu")
    wishes = {settings.train.compile for _, _, settings in variants}
    if not short and (True in wishes or (on_gpu and "auto" in wishes)):
        yield _compiler(device, is_needed=True in wishes)
    for title, model, settings in variants:
        checks = NetworkChecks(model, settings, recipe.context, device, layers=1 if short else 2)
        yield _run(f"{title} steps", checks.steps)
        if short:
            continue
        yield _run(f"{title} scores", checks.scores)
        # Compiling takes minutes, and under `auto` a training goes on without it.
        compiles = settings.train.compile is True
        captures = (
            on_gpu
            and settings.train.compile is not False
            and not settings.train.gradient_checkpointing
        )
        if on_gpu or compiles:
            yield _run(f"{title} full size", partial(checks.full_size, compiles, captures))


def _variants(recipe: Recipe) -> Iterator[tuple[str, str, NetworkSettings]]:
    """Yield each network with a title, and again for each later marking with other settings."""
    for model in recipe.models:
        seen: list[NetworkSettings] = []
        for marking in recipe.markings:
            settings = recipe.network(model, marking)
            if isinstance(settings, NetworkSettings) and settings not in seen:
                yield f"{model} {marking}" if seen else model, model, settings
                seen.append(settings)


def _compiler(device: torch.device, is_needed: bool) -> Finding:
    if failure := compiler_failure(device):
        detail = f"{failure}. With a C++ compiler, training would be faster"
        return Finding("compiler", "failed" if is_needed else "skipped", detail)
    return Finding("compiler", "ok", "a kernel compiles and runs")


def _run(name: str, check: Callable[[], str]) -> Finding:
    start = time.monotonic()
    try:
        return Finding(name, "ok", check(), time.monotonic() - start)
    except Exception as error:  # naming it is this command's job, whatever it is
        detail = str(error) if isinstance(error, Failed | InputError) else reason_of(error)
        return Finding(name, "failed", detail, time.monotonic() - start)
