import torch
from transformers import AutoModelForMaskedLM

from morphlm.models.bert import Bert
from morphlm.models.folder import Model
from morphlm.settings import BertSettings


@torch.no_grad()
def test_packed_rows_equal_stock_bert_on_each_sentence_alone(make_model):
    folder = make_model("bert")
    ours = Model.load(str(folder)).network
    stock, loading = AutoModelForMaskedLM.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values())

    sequences = [torch.randint(5, 200, (length,)) for length in (3, 11, 7)]
    padding = torch.zeros(3, dtype=torch.long)
    ids = torch.cat([*sequences, padding])[None]
    positions = torch.cat([*(torch.arange(len(s)) for s in sequences), padding])[None]
    packed = ours.logits(ours.hidden(ids, positions, torch.arange(21)))
    unpacked = torch.cat([stock(sequence[None]).logits[0] for sequence in sequences])
    torch.testing.assert_close(packed, unpacked, atol=1e-4, rtol=0)


@torch.no_grad()
def test_an_informed_start_points_the_heads_at_the_nearest_neighbours():
    torch.manual_seed(0)
    network = Bert.create(BertSettings(layers=1, dropout=0), 500, "sentence")
    network.inform(torch.zeros(500))
    network.bert.set_attn_implementation("eager")
    [weights] = network.bert(torch.randint(5, 500, (4, 128)), output_attentions=True).attentions
    for head, offset in enumerate([-1, 1, -2, 2]):
        assert weights[:, head].diagonal(offset, -2, -1).mean() > 0.5
