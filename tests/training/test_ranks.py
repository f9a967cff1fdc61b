import os
import subprocess
import sys

import pytest
import torch

from morphlm.pipeline.cluster import LOOPBACK
from morphlm.training.ranks import Ranks
from tests.support import ROOT
from tests.training.ranks_program import measure


@pytest.mark.parametrize("size", [2, 3])
def test_ranks_with_uneven_shares_give_one_ranks_gradients_and_totals(tmp_path, size):
    command = [sys.executable, "-m", "tests.training.ranks_program", tmp_path]
    processes = [
        subprocess.Popen([*command, str(rank), str(size)], cwd=ROOT, env=os.environ | LOOPBACK)
        for rank in range(size)
    ]
    try:
        assert [process.wait(300) for process in processes] == [0] * size
    finally:
        for process in processes:
            process.kill()
    expected = measure(Ranks())
    assert sum(value.abs().max() > 1e-2 for value in expected.values()) > 100
    for rank in range(size):
        actual = torch.load(tmp_path / f"{rank}.pt")
        torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
