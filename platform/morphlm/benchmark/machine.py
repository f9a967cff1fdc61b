"""What this machine can do, and how to time it."""

import ctypes
import platform
import statistics
import time
from collections import Counter
from collections.abc import Callable

import torch

_MATRIX_SIZES = {"cpu": (1024, 2048), "cuda": (4096, 8192)}
_PROFILED = 15
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """As training's workers do. Otherwise glibc hands large tensors back at every step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


def name_of(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} threads"


def seconds_for(work: Callable[[], object], device: torch.device) -> float:
    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    start = now()
    work()
    return now() - start


def profile_of(work: Callable[[], object], device: torch.device) -> dict[str, float]:
    """The share of the time of each of the longest kernels on a GPU, or operators on a CPU."""
    with torch.profiler.profile() as profiler:
        seconds_for(work, device)
    times: Counter[str] = Counter()
    for event in profiler.key_averages():
        if device.type != "cuda":
            name = "compiled kernels" if "CompiledFxGraph" in event.key else event.key
            times[name] += event.self_cpu_time_total
        elif event.device_type.name == "CUDA" and not event.is_user_annotation:
            times[event.key[:80]] += event.self_device_time_total
    return {name: time / times.total() for name, time in times.most_common(_PROFILED) if time}


def matmul_rate(dtype: torch.dtype, device: torch.device) -> float:
    """FLOP/s of square products of random matrices: the median of nine, at the better size."""

    def rate(n: int) -> float:
        a, b = torch.randn(2, n, n, device=device).to(dtype)
        times = [seconds_for(lambda: a @ b.T, device) for _ in range(11)]
        return 2 * n**3 / statistics.median(times[2:])

    return max(map(rate, _MATRIX_SIZES[device.type]))
