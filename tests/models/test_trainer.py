"""Causal models in transformers' `Trainer`."""

import pytest
import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    DataCollatorWithFlattening,
    Trainer,
    TrainingArguments,
)

import morphlm


@pytest.fixture(scope="module", params=["transformer_xl", "lstm"])
def folder(request, make_model):
    return make_model(request.param)


@pytest.fixture
def lines(sentences):
    return [" ".join(sentence.split()[:size]) for size, sentence in enumerate(sentences[:8], 1)]


@pytest.fixture
def mean_loss(folder, lines):
    """Of a token, by morphlm's own scorer."""
    scored = morphlm.load(folder).score(lines, per="token")
    scores = [score for sentence in scored for _, score in sentence]
    return pytest.approx(-sum(scores) / len(scores), rel=1e-4)


@pytest.fixture
def make_trainer(folder, lines, tmp_path):
    def make(accumulation=1, side="right", collator=None, **options):
        tokenizer = AutoTokenizer.from_pretrained(folder, padding_side=side)
        arguments = {"max_steps": 1, "save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
        arguments |= {"per_device_train_batch_size": len(lines) // accumulation, "optim": "sgd"}
        return Trainer(
            AutoModelForCausalLM.from_pretrained(folder),
            TrainingArguments(
                tmp_path, gradient_accumulation_steps=accumulation, **arguments | options
            ),
            collator or DataCollatorForLanguageModeling(tokenizer, mlm=False),
            rows := [tokenizer(f"{line}</s>") for line in lines],
            rows,
        )

    return make


def weights(trainer):
    return torch.nn.utils.parameters_to_vector(trainer.model.parameters())


def test_accumulation_changes_neither_the_loss_nor_the_update(make_trainer, mean_loss):
    trainers = [make_trainer(n, learning_rate=0.1, max_grad_norm=0) for n in (1, 4, 8)]
    before = weights(trainers[0])
    assert [trainer.train().training_loss for trainer in trainers] == [mean_loss] * 3
    assert not torch.allclose(weights(trainers[0]), before, atol=1e-3)
    for trainer in trainers[1:]:
        torch.testing.assert_close(weights(trainer), weights(trainers[0]))


@pytest.mark.parametrize(
    "options",
    [
        {"side": "left"},
        {"collator": DataCollatorWithFlattening(), "accumulation": 2},
        {"activation_checkpointing": True},
        {"label_smoothing_factor": 1e-7, "accumulation": 2},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_ways_of_training_give_the_same_loss(make_trainer, mean_loss, options):
    trainer = make_trainer(**options)
    assert trainer.evaluate()["eval_loss"] == mean_loss
    assert trainer.train().training_loss == mean_loss


def test_a_checkpoint_resumes_and_opens(make_trainer, tmp_path):
    options = {"max_steps": 2, "learning_rate": 0.1, "save_strategy": "steps", "save_steps": 1}
    whole, resumed = make_trainer(**options), make_trainer(**options)
    whole.train()
    resumed.train(str(tmp_path / "checkpoint-1"))
    torch.testing.assert_close(weights(resumed), weights(whole))
    opened = AutoModelForCausalLM.from_pretrained(tmp_path / "checkpoint-2")
    assert torch.equal(*(x.generate(max_new_tokens=9) for x in (opened, whole.model.eval())))
