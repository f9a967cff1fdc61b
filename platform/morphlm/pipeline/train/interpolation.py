"""Interpolating a trained network with its n-gram model, in one task on a CPU."""

from morphlm import console, storage
from morphlm.models.description import CONFIG_FILE
from morphlm.pipeline.cluster import preflight
from morphlm.pipeline.cluster.long_task import run_on_a_worker
from morphlm.pipeline.plan.planner import Arm, Plan
from morphlm.pipeline.recorder import Recorder
from morphlm.pipeline.train import events
from morphlm.pipeline.train.monitor import Monitor
from morphlm.store import layout
from morphlm.training.curve import read_curve
from morphlm.training.interpolation import InterpolationTask


def interpolate(arm: Arm, plan: Plan, recorder: Recorder) -> None:
    """Make an arm's model from its parts, which must be trained, and record it."""
    preflight.check_cluster(plan.output, plan.recipe.wait_seconds)
    network, ngram = parts = [part.model_stage.folder for part in arm.parts]
    task = InterpolationTask(
        description=arm.description,
        network_folder=layout.model_dir(network),
        ngram_folder=layout.model_dir(ngram),
        validation_shards=arm.tokens.files(layout.VALIDATION),
        validation_tokens=arm.tokens.summary()["validation_tokens"],
        seconds=sum(point.get("seconds", 0) for x in parts for point in read_curve(x)[-1:]),
        folder=arm.model_stage.folder,
    )
    monitor = Monitor(arm, recorder)
    with (
        recorder.recording_failure(arm),
        preflight.node_timeout(plan.recipe.wait_seconds),
        console.progress(f"train {arm.title}") as update,
    ):
        summary = run_on_a_worker("interpolate", task.run, update, arm.title, "set ngram.prune")
    monitor.handle([events.Finished(summary)])
    config = storage.read_json(storage.join(layout.model_dir(task.folder), CONFIG_FILE))
    console.note(f"  the n-gram's weights, by the length of its context: {config['ngram_weights']}")
