"""Failures that a setting can cure, and that trying again would only repeat."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch._dynamo.exc import BackendCompilerFailed
from torch._inductor.exc import InductorError

from morphlm.errors import InputError


@contextmanager
def explained_limits(model: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(
            model,
            "does not fit in the GPU's memory",
            "Set train.rows_at_once below train.rows, or train.recompute=true; --dry-run "
            "estimates the need",
        ) from None
    except (BackendCompilerFailed, InductorError) as error:
        reason = str(error.inner_exception).strip().partition("\n")[0]
        remedy = "Install a C++ compiler on every node, or set train.compile=false"
        raise InputError(model, f"could not be compiled ({reason})", remedy) from None
