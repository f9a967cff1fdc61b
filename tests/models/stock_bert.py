"""What the tests compare our BERT with."""

import torch
from transformers import BertForMaskedLM


@torch.no_grad()
def scrambled(network):
    """Biases start at 0 and gains at 1, where leaving one out would not show."""
    generator = torch.Generator().manual_seed(1)
    for parameter in network.parameters():
        parameter += 0.2 * torch.randn(parameter.shape, generator=generator)
    return network


def stock_copy(network):
    stock = BertForMaskedLM(network.config)
    stock.load_state_dict(network.state_dict())
    return stock.train(network.training)
