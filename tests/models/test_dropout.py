import pytest
import torch

from morphlm.models.dropout import dropout


@pytest.mark.parametrize("rate", [0.02, 0.5])
def test_it_drops_at_its_rate_keeps_the_mean_and_follows_the_seed(rate):
    x = torch.ones(999, 201, requires_grad=True)
    torch.manual_seed(0)
    first, second = dropout(x, rate, True), dropout(x, rate, True)
    assert (first == 0).float().mean().item() == pytest.approx(rate, rel=0.05)
    assert first.max().item() == pytest.approx(1 / (1 - rate), rel=1e-4)
    assert not torch.equal(first, second)
    torch.manual_seed(0)
    assert torch.equal(dropout(x, rate, True), first)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
    assert dropout(x, rate, False) is x
