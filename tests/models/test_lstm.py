import pytest
import torch
from torch.nn import functional as F

from tests.support import tiny_network
from tests.training.support import DEVICES

IDS = torch.randint(5, 40, (2, 11), generator=torch.Generator().manual_seed(0))
POSITIONS = torch.tensor([[0, 1, 2, 0, 0, 1, 2, 3, 4, 5, 0], [0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 5]])


def by_the_equations(network, ids, positions):
    """One row, a token at a time."""
    empty = [(torch.zeros_like(network.start),) * 2] * len(network.recurrences)
    states, outputs = list(empty), []
    for token, position in zip(ids, positions, strict=True):
        x = network.embedding.weight[token] * network.config.width**0.5
        if position == 0 and network.config.context == "sentence":
            states, x = list(empty), network.start
        else:
            for number, layer in enumerate(network.recurrences):
                h, c = states[number]
                i, f, g, o = (layer.from_input(x) + layer.from_state(h)).chunk(4)
                c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                x = o.sigmoid() * c.tanh()
                states[number] = x, c
        for highway in network.highways:
            gate = highway.gate(x).sigmoid()
            x = gate * highway.transform(x).tanh() + (1 - gate) * x
        outputs.append(F.linear(x, network.output, network.output_bias))
    return torch.stack(outputs)


@DEVICES
@pytest.mark.parametrize("context", ["sentence", "stream"])
def test_the_fused_network_follows_the_equations_across_segments(device, context, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.rnn, "fp32_precision", "ieee")
    network = tiny_network("lstm", context=context).train()
    torch.nn.init.normal_(network.start)
    expected = torch.stack(
        [by_the_equations(network, *x) for x in zip(IDS, POSITIONS, strict=True)]
    )
    gradients = torch.autograd.grad(
        expected[:, :5].square().sum(), list(network.parameters()), materialize_grads=True
    )

    network.to(device)
    ids, positions = IDS.to(device), POSITIONS.to(device)
    first, memory = network.hidden(ids[:, :5], positions[:, :5], None)
    second, _ = network.hidden(ids[:, 5:], positions[:, 5:], memory)
    logits = network.logits(torch.cat([first, second], dim=1))
    torch.testing.assert_close(logits.cpu(), expected, atol=1e-4, rtol=1e-4)
    ours = torch.autograd.grad(logits[:, :5].square().sum(), list(network.parameters()))
    torch.testing.assert_close([x.cpu() for x in ours], list(gradients), atol=1e-3, rtol=1e-3)
