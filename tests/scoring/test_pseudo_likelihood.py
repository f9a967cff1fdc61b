import pytest
import torch
from transformers import BertForMaskedLM

from morphlm.scoring import pseudo_likelihood
from morphlm.subwords.tokens import END, MASK, START
from tests.support import random_sentences, tiny_network, tokens_of


def brute_force(stock, sentence, masking, room):
    total = 0.0
    for target, token in enumerate(sentence):
        hidden = list(sentence)
        hidden[target] = MASK
        later = target + 1
        while masking == "word" and later < len(sentence) and sentence[later] % 2:
            hidden[later] = MASK
            later += 1
        start = max(0, min(target - room // 2, len(sentence) - room))
        logits = stock(torch.tensor([[START, *hidden[start : start + room], END]])).logits
        total += logits[0, 1 + target - start].log_softmax(-1)[token].item()
    return total


@pytest.mark.parametrize("masking", ["token", "word"])
@torch.no_grad()
def test_it_equals_a_loop_over_stock_bert(masking):
    network = tiny_network("bert", window=12)
    stock = BertForMaskedLM(network.config).eval()
    stock.load_state_dict(network.state_dict())
    sentences = random_sentences([4, 0, 1, 10, 11, 37, 7])  # two are longer than the window
    expected = [brute_force(stock, sentence, masking, 10) for sentence in sentences]
    actual = pseudo_likelihood.sentence_logprobs(network, tokens_of(sentences), masking)
    assert actual == pytest.approx(expected, abs=1e-4)
