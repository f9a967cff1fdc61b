"""One rank of the tests that need several: `python -m … FOLDER RANK SIZE`."""

import sys

import torch
import torch.distributed as dist

from morphlm.training.loop import backpropagate, distributed, mean_loss
from morphlm.training.ranks import Ranks
from morphlm.training.worker import objective_for
from tests.support import random_sentences, tiny_network, tiny_settings, tokens_of

ROWS = 4  # three ranks get two, two and none


def measure(ranks):
    """Gradients at two steps, the whole batch's memory, and a loss over seven sentences."""
    tokens, result = tokens_of(random_sentences([21, 2, 9, 14, 1, 20, 17] * 3)), {}
    for model in ("transformer_xl", "bert"):
        network = tiny_network(model)
        objective = objective_for(network, tiny_settings(model, train={"rows": ROWS}))
        loss, memory = distributed(objective.loss, ranks), None
        epoch = objective.training_epoch(tokens, 0, 0)
        for step in (0, 1, epoch.steps - 1):  # the last is partly padding
            network.zero_grad()
            _, memory = backpropagate(loss, epoch.batch(step, ranks.deal(ROWS)), memory, ranks)
            result |= {f"{model} {step} {n}": p.grad.clone() for n, p in network.named_parameters()}
            if memory is not None:
                result[f"memory {step}"] = ranks.gather_rows(memory, ROWS)
                memory = ranks.take_rows(result[f"memory {step}"])
        seven = objective.validation_epoch(tokens_of(random_sentences([3, 8, 1, 30, 5, 5, 12])))
        result[f"{model} loss"] = torch.tensor(mean_loss(objective.loss, seven, ROWS, ranks))
    return result


if __name__ == "__main__":
    folder, rank, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=size)
    torch.save(measure(Ranks(rank, size, rank)), f"{folder}/{rank}.pt")
    dist.destroy_process_group()
