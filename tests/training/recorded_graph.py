"""CUDA graphs on a CPU, as far as their rules go.

A capture does no work, a wait for the host inside it is an error, and a replay runs no Python: it
repeats the recorded operators, with the same numbers, on the same tensors.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class RecordedGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.before, self.replays = [], {}, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if {torch.Tag.data_dependent_output} & set(operator.tags):
            raise RuntimeError(f"{operator} is not permitted when stream is capturing")
        kwargs, schema = kwargs or {}, operator._schema
        given = dict(zip((x.name for x in schema.arguments), args, strict=False)) | kwargs
        written = [x.name for x in schema.arguments if x.alias_info and x.alias_info.is_write]
        for tensor in tree_leaves([given.get(name) for name in written]):
            if (
                tensor is not None
                and (storage := tensor.untyped_storage()).data_ptr() not in self.before
            ):
                self.before[storage.data_ptr()] = storage, storage.clone()
        result = operator(*args, **kwargs)
        if operator.namespace == "aten" and not (
            operator.is_view or torch.Tag.inplace_view in operator.tags
        ):
            self.calls.append((operator, args, kwargs, None if written else result))
        return result

    def replay(self):
        self.replays += 1
        for operator, args, kwargs, kept in self.calls:
            # oneDNN's LSTM gives what its backward pass needs only while gradients are on.
            with (
                torch.set_grad_enabled("rnn" in operator.name()),
                torch._C._AutoDispatchBelowAutograd(),
            ):
                result = operator(*args, **kwargs)
            for old, new in zip(tree_leaves(kept), tree_leaves(result), strict=kept is not None):
                if old is not None:
                    old.data.copy_(new)


@contextmanager
def _capturing(graph, **_):
    with torch.random.fork_rng(devices=[]), graph:
        yield
    for storage, before in graph.before.values():
        storage.copy_(before)


def record_graphs(monkeypatch):
    """Put recorded graphs in CUDA's place. The list gets each one."""
    graphs = []
    generator = SimpleNamespace(clone_state=lambda: None, graphsafe_set_state=lambda _: None)
    stand_ins = {
        "CUDAGraph": lambda: graphs.append(RecordedGraph()) or graphs[-1],
        "graph": _capturing,
        "Stream": lambda _: None,
        "stream": nullcontext,
        "synchronize": lambda _: None,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda _: None,
        "current_device": lambda: 0,
        "default_generators": [generator],
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return graphs
