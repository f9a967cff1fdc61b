"""Output folders with made-up models and scores, written by the real stages without Ray."""

import numpy as np
import pyarrow as pa

from morphlm import storage
from morphlm.pipeline.plan import make_plan
from morphlm.recipe import load_recipe
from morphlm.report.identity import update_identity
from morphlm.report.results import add_results
from morphlm.scoring.totals import SCORES, Totals
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import Tokenizer
from morphlm.tables import write_table
from morphlm.training.curve import write_curve

WORDS = np.random.default_rng(0).integers(1, 20, 200)


def made_up_output(output, rates, text="talossa on kissa", unknown=0, **overrides):
    """`rates` are each arm's nats a word. Returns the rows of its results."""
    plan, rows = make_plan(load_recipe("demo", {"output": output, **overrides})), []
    update_identity(plan.output)
    lexicon = Lexicon(dict.fromkeys(["talo", "ssa", *text.split()[1:]], 1), 3)
    write_table(f"{plan.corpus.stage.folder}/validation/0", pa.table({"text": [text]}))
    plan.corpus.stage.finish({"validation_sentences": 1, "validation_words": 3})
    plan.lexicon.finish({"morphs": len(lexicon.counts)})
    for arm, rate in zip(plan.arms, rates, strict=True):
        tokenizer = Tokenizer(lexicon, MARKINGS[arm.description.marking])
        tokenizer.save(arm.tokens.folder)
        write_table(f"{arm.tokens.folder}/validation/0", tokenizer.encode([text]).to_table())
        arm.tokens.finish({"validation_tokens": 4})
        tokenizer.save(storage.join(arm.model.folder, "model"))
        curve = [{"step": n, "epoch": n, "validation_loss": rate / n} for n in (1, 2)]
        write_curve(arm.model.folder, curve)
        arm.model.finish({"parameters": 10})
        for split, (_, stage) in arm.scores.items():
            counts = WORDS + (arm.settings.family == "causal")
            noise = np.random.default_rng(int(rate * 1000)).normal(size=len(WORDS))
            unknowns = (np.arange(len(WORDS)) < unknown).astype(int)
            scores = pa.table([noise - rate * counts, 2 * counts, WORDS, unknowns], schema=SCORES)
            write_table(f"{stage.folder}/sentences/0", scores)
            stage.finish(Totals().plus(scores).figures(arm.measure, arm.description.context))
            names = arm.description.model_dump() | {"model_dir": f"{arm.model.path}/model"}
            rows.append(names | {"split": split} | stage.summary())
    add_results(plan.output, rows)
    return rows
