import copy

import pytest
import torch

from morphlm.settings import TrainSettings
from morphlm.training.muon import Muon, orthogonalized
from morphlm.training.optimizer import Optimizer
from morphlm.training.precision import LossScale, choose_dtype
from tests.support import SMALLS_BLOCK, tiny_network
from tests.training.support import DEVICES, MODELS


def give_gradients(network, seed, size=1.0):
    torch.manual_seed(seed)
    for parameter in network.parameters():
        parameter.grad = size * torch.randn_like(parameter)


@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_orthogonalising_keeps_directions_and_evens_out_their_sizes(shape, dtype):
    torch.manual_seed(0)
    u, _, v = torch.linalg.svd(torch.randn(2, *shape), full_matrices=False)
    sizes = torch.logspace(0, -1.3, 32) * torch.tensor([[1e-4], [50]])
    inner = u.mT @ orthogonalized(u * sizes[:, None] @ v, dtype).float() @ v.mT
    values = inner.diagonal(dim1=1, dim2=2)
    assert 0.6 < values.min() <= values.max() < 1.25
    assert (inner - values.diag_embed()).abs().max() < 0.1


@DEVICES
def test_muon_moves_as_torchs_does(device):
    ours = torch.nn.Linear(96, 32, bias=False, device=device)
    theirs, start = copy.deepcopy(ours), ours.weight.detach().clone()
    mine = Muon([ours.weight], 0.5, torch.float32)
    reference = torch.optim.Muon([theirs.weight], 0.01, 0.5, adjust_lr_fn="match_rms_adamw")
    for step in range(20):
        give_gradients(ours, step)
        give_gradients(theirs, step)
        mine.step(0.01, torch.ones((), device=device))
        reference.step()
    moved, expected = ((layer.weight - start).flatten() for layer in (ours, theirs))
    assert torch.cosine_similarity(moved, expected, 0) > 0.97
    assert (moved.norm() / expected.norm()).item() == pytest.approx(1, abs=0.2)


@DEVICES
@pytest.mark.parametrize(("shape", "across"), [((96, 32), 1), ((32, 96), 0)])
def test_normuon_divides_muons_neurons_by_their_running_sizes(device, shape, across):
    weights = [torch.zeros(shape, device=device) for _ in range(2)]
    muon, normuon = (Muon([w], 0, torch.float32, normalizes=w is weights[1]) for w in weights)
    torch.manual_seed(0)
    sizes, variance = torch.logspace(0, -2, 96).unsqueeze(across), 0
    for step in range(6):
        gradient = (torch.randn(shape) * sizes * (step > 0)).to(device)
        for weight, optimizer in zip(weights, (muon, normuon), strict=True):
            weight.zero_().grad = gradient.clone()
            optimizer.step(0.01, torch.ones((), device=device))
        plain, actual = weights
        variance = 0.95 * variance + 0.05 * plain.square().mean(across, keepdim=True)
        even = plain / variance.sqrt()
        expected = even * plain.norm() / even.norm() if step else plain  # a new block's is zero
        torch.testing.assert_close(actual, expected, atol=1e-7, rtol=1e-4)
    spread = [(x := w.norm(dim=across)).max() / x.min() for w in weights]
    assert spread[0] > 10 * spread[1]


@DEVICES
def test_adamw_equals_torchs_after_its_clipping(device):
    ours, theirs = (tiny_network("transformer_xl").to(device) for _ in range(2))
    settings = TrainSettings(max_grad_norm=30, weight_decay=0, embedding_boost=1, beta2=0.999)
    mine = Optimizer(ours, settings, torch.float32)
    reference = torch.optim.Adam(theirs.parameters(), 0.01)
    for step, size in enumerate([0.01, 10, 0.1]):  # only the second is clipped
        give_gradients(ours, step, size)
        give_gradients(theirs, step, size)
        mine.step(0.01)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 30)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(("model", "shape"), [("lstm", {}), ("transformer_xl", SMALLS_BLOCK)])
def test_embedding_decay_scales_the_decay_of_the_tables_alone(model, shape):
    network = tiny_network(model, **shape)
    before = copy.deepcopy(network)
    settings = TrainSettings(weight_decay=0.5, embedding_boost=0.5, embedding_decay=6)
    give_gradients(network, 0, size=0)
    Optimizer(network, settings, torch.float32).step(0.1)
    tables = {weight for weight in network.parameters() if weight.ndim == 2 and len(weight) == 40}
    assert len(tables) == 2
    for new, old in zip(network.parameters(), before.parameters(), strict=True):
        kept = 0.85 if new in tables else 0.95 if new.ndim == 2 else 1
        torch.testing.assert_close(new, old * kept)


@MODELS
def test_muon_takes_the_layers_matrices_and_no_table(model):
    network = tiny_network(model)
    optimizer = Optimizer(network, TrainSettings(optimizer="muon"), torch.float32)
    taken = {key.partition("/")[0] for key in optimizer.state() if key.endswith("/momentum")}
    matrices = {name for name, weight in network.named_parameters() if weight.ndim == 2}
    assert taken == {name for name in matrices if "embedding" not in name} - {"u", "v", "output"}


@DEVICES
@pytest.mark.parametrize("optimizer", ["muon", "normuon"])
def test_float16_unscales_and_skips_a_step_that_overflowed(device, optimizer):
    ours, theirs = (tiny_network("transformer_xl").to(device) for _ in range(2))
    settings = TrainSettings(optimizer=optimizer, max_grad_norm=30)
    scaled, plain = (
        Optimizer(ours, settings, torch.float16),
        Optimizer(theirs, settings, torch.float32),
    )
    for step, size in enumerate([0.01, 10, 0.1]):
        give_gradients(ours, 99)
        ours.u.grad[0, 0] = torch.inf if step else torch.nan
        scaled.step(0.01)
        give_gradients(ours, step, size * scaled.loss_scale)
        give_gradients(theirs, step, size)
        scaled.step(0.01)
        plain.step(0.01)
    assert scaled.loss_scale == 2**13
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    resumed = Optimizer(ours, settings, torch.float16)
    resumed.load(scaled.state())
    torch.testing.assert_close(resumed.state(), scaled.state(), atol=0, rtol=0)


def test_the_loss_scale_doubles_after_a_long_calm():
    scale, values = LossScale(torch.device("cpu")), []
    for step in range(2010):
        scale.update(torch.tensor(step == 5))
        values.append(scale.value.item())
    assert values == [2**16] * 5 + [2**15] * 2000 + [2**16] * 5


@pytest.mark.parametrize(
    ("device", "hardware", "expected"),
    [
        ("cuda", (9, 0), torch.bfloat16),
        ("cuda", (7, 5), torch.float16),
        ("cuda", (6, 1), torch.float32),
        ("cpu", {"avx512_bf16": True}, torch.bfloat16),
        ("cpu", {"avx512_bf16": False, "avx2": True}, torch.float32),
    ],
)
def test_the_hardware_chooses_the_precision(monkeypatch, device, hardware, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: hardware)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: hardware)
    assert choose_dtype("auto", torch.device(device)) == expected
    assert choose_dtype("float16", torch.device(device)) == torch.float16
