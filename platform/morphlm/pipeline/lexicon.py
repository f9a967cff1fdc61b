"""Stage two, in one task: word counts to a morph lexicon."""

from collections import Counter
from contextlib import closing
from functools import partial
from typing import Any

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.pipeline.background import Background, Post
from morphlm.pipeline.plan import Plan
from morphlm.subwords import reference_trainer
from morphlm.tables import read_table
from morphlm.text.normalization import save_settings


def learn_lexicon(plan: Plan) -> None:
    stage, recipe = plan.lexicon, plan.recipe
    storage.remove(stage.folder)
    shards = plan.corpus.stage.files("counts")
    work = partial(_learn, shards, recipe.subwords.alpha, recipe.data_seed, stage.folder)
    with console.progress("learn morphs") as update, closing(Background(work, num_cpus=1)) as job:
        while not job.is_done:
            for epoch, done in job.poll(1):
                update(done, f"epoch {epoch}")
        summary = job.result()
    save_settings(stage.folder, recipe.normalize)
    stage.finish(summary)
    sizes = f"{summary['morphs']:,} morphs from {summary['distinct_words']:,} distinct words"
    console.note(f"  {sizes}, alpha {summary['alpha']:g}")


def _learn(
    shards: list[str], alpha: float | None, seed: int, folder: str, post: Post
) -> dict[str, Any]:
    counts = Counter[str]()
    for table in map(read_table, shards):
        counts.update(dict(zip(table["word"].to_pylist(), table["count"].to_pylist(), strict=True)))
    if not counts:
        raise InputError("corpus", "has no word but <unk>", "Set corpus to text, a sentence a line")
    alpha = alpha or reference_trainer.default_alpha(counts.total())
    learned = reference_trainer.learn(counts, alpha, seed, lambda *progress: post(progress))
    learned.save(folder)
    return {
        "alpha": alpha,
        "distinct_words": len(counts),
        "morphs": len(learned.lexicon.counts),
        "epochs": learned.epochs,
        "cost": learned.cost,
    }
