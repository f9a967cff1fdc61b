"""What each rank does with a task: from token shards to a model folder."""

import numpy as np
import torch

from morphlm import storage
from morphlm.models.catalog import network_class
from morphlm.models.folder import Model
from morphlm.models.network import CausalNetwork, MaskedNetwork, Network
from morphlm.settings import BertSettings, NetworkSettings
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import Tokenizer
from morphlm.subwords.tokens import END, Tokens
from morphlm.training.causal import causal_objective
from morphlm.training.checkpoints import Checkpoints
from morphlm.training.curve import Point, write_curve
from morphlm.training.loop import Loop, Report
from morphlm.training.masked import masked_objective
from morphlm.training.objective import Objective
from morphlm.training.optimizer import create_optimizer
from morphlm.training.ranks import Ranks
from morphlm.training.shards import map_shards
from morphlm.training.task import CHECKPOINTS_FOLDER, MODEL_FOLDER, Task


def objective_for(network: Network, settings: NetworkSettings) -> Objective:
    if isinstance(network, CausalNetwork):
        return causal_objective(network, settings.train.rows)
    assert isinstance(network, MaskedNetwork)
    assert isinstance(settings, BertSettings)
    return masked_objective(network, settings.train.rows, settings.mask_rate)


def unigram_logits(tokens: Tokens, network: Network) -> torch.Tensor:
    """Centred log counts of the network's targets, with a tenth of a count for the unseen."""
    counts = np.full(len(network.token_embedding), 0.1)
    for start in range(0, len(tokens.ids), 1 << 24):  # `bincount` copies what it is given
        counts += np.bincount(tokens.ids[start : start + (1 << 24)], minlength=len(counts))
    if isinstance(network, CausalNetwork):
        counts[END] += len(tokens)
    logits = torch.from_numpy(counts).log()
    return logits - logits.mean()


def train(task: Task, ranks: Ranks, report: Report) -> Point | None:
    """Train or resume, and save the best weights. The leader returns a summary of them."""
    description, settings = task.description, task.settings
    tokenizer = Tokenizer.load(task.tokenizer_folder, MARKINGS[description.marking])
    torch.manual_seed(task.seed)
    network = network_class(description.model).create(
        settings, len(tokenizer.vocabulary), description.context
    )
    text, validation = (map_shards(s, ranks) for s in (task.train_shards, task.validation_shards))
    if settings.initialization == "informed":
        network.inform(unigram_logits(text, network))
    network.to(ranks.device)
    optimizer = create_optimizer(network, settings.train)
    checkpoints = Checkpoints(storage.join(task.folder, CHECKPOINTS_FOLDER), network, optimizer)
    objective = objective_for(network, settings)

    loop = Loop(objective, checkpoints, settings.train, task.seed, ranks, report)
    curve = loop.run(text, validation)
    if not ranks.leads:
        return None
    best = checkpoints.restore_best()
    model = Model(description, task.normalize, tokenizer, network)
    model.save(storage.join(task.folder, MODEL_FOLDER))
    write_curve(task.folder, curve)
    return {
        "best_step": best["step"],
        "best_validation_loss": best["validation_loss"],
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "workers": ranks.size,
    }
