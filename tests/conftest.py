import gc
import io
import os
import sys
import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from hypothesis import settings

from morphlm.cli import main
from morphlm.pipeline.cluster.embedded import LOOPBACK
from morphlm.settings import NormalizeSettings
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import Tokenizer
from morphlm.text.normalization import Normalizer
from tests.forks import forking
from tests.support import SAMPLE, learn, tiny_network

pytest_plugins = ["tests.gpu"]

settings.register_profile("repeatable", derandomize=True, deadline=None)
settings.load_profile("repeatable")

# No test may reach a developer's own cluster or tracking server.
for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)
os.environ.pop("MLFLOW_EXPERIMENT_NAME", None)
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="", HF_HUB_OFFLINE="1")
# Tests run side by side, and a thread that spins while it waits for another holds up them all.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="passive")
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112  # or other tests would starve Ray's
# Each Ray node would list its logs ten times a second, and gather metrics that no test reads.
os.environ.update(RAY_LOG_MONITOR_MANY_FILES_THRESHOLD="0", LOG_NAME_UPDATE_INTERVAL_S="30")
os.environ["REPORTER_UPDATE_INTERVAL_MS"] = "60000"
# Ray Data would first ask for nodes after 10 s, when a test's stage is over. Read on import.
os.environ["RAY_DATA_MIN_GAP_BETWEEN_AUTOSCALING_REQUESTS"] = "1"
os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")  # fewer pages to fault and fork
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile morphlm again

# When files run side by side, a long one that began last would end alone.
LONGEST_FIRST = (
    "test_autoscaling",
    "test_embedded",
    "test_limits",
    "test_sweep",
    "test_head",
    "test_inductor",
    "test_prepare",
    "test_outside_models",
    "test_mlflow_server",
    "test_formats",
    "test_serving",
    "test_experiment",
    "test_recipes",
    "test_loop",
    "test_fast_path",
    "test_lease",
    "test_bucket",
    "test_files",
    "test_ranks",
    "test_transformers",
    "test_benchmark",
    "test_check",
)


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # xdist's workers share the server
        import morphlm.tracking  # noqa: F401  # it sets the variables that MLflow reads on import

        config.add_cleanup((stack := ExitStack()).close)
        stack.enter_context(forking(LOOPBACK))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries' million objects are here to stay, so the collector need not visit them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_make_parametrize_id(val):
    """A gzip file holds the time, and xdist's workers must agree on each test's name."""
    return "gzip" if isinstance(val, bytes) and val.startswith(b"\x1f\x8b") else None


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session")
def sentences():
    lines = (SAMPLE / "train.txt").read_text(encoding="utf-8").splitlines()
    return list(map(Normalizer(NormalizeSettings()), lines))


@pytest.fixture(scope="session")
def learned(sentences):
    return learn(" ".join(sentences[:400]).split(), alpha=0.5)


@pytest.fixture(scope="session")
def make_model(learned, sentences, tmp_path_factory):
    """Makes the folder of an untrained network, an n-gram model of 400 sentences, or both."""

    def make(
        model, marking="+m+", context="sentence", normalize=None, edit=None, lexicon=None, **keys
    ):
        from morphlm.models.description import Description
        from morphlm.models.folder import Model
        from morphlm.models.interpolated.mixture import Mixture
        from morphlm.models.ngram.kneser_ney import estimate
        from morphlm.models.ngram.spec import NgramSettings

        tokenizer, parts = Tokenizer(lexicon or learned.lexicon, MARKINGS[marking]), []
        for part in model.split("+"):
            if part == "ngram":
                text = tokenizer.encode(sentences[:400])
                parts.append(estimate(text, len(tokenizer.vocabulary), NgramSettings(**keys)))
            else:
                parts.append(tiny_network(part, len(tokenizer.vocabulary), context))
        network = parts[0]
        if len(parts) > 1:
            network = Mixture(*parts, [0.9 / (1 + n) for n in range(parts[1].order)])
        if edit:
            edit(network)
        description = Description(model=model, marking=marking, context=context)
        folder = tmp_path_factory.mktemp(model)
        Model(description, normalize or NormalizeSettings(), tokenizer, network).save(str(folder))
        return folder

    return make


@pytest.fixture(scope="session", params=["transformer_xl", "bert", "lstm"])
def model_dir(request, make_model):
    return make_model(request.param)


@pytest.fixture
def cli(capsysbinary, monkeypatch):
    """Runs the command in this process, which saves importing torch again."""

    def run(*arguments, stdin=""):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        capsysbinary.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        out, err = capsysbinary.readouterr()
        return SimpleNamespace(
            returncode=ending.value.code, stdout=out.decode(), stderr=err.decode()
        )

    return run


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from tests.s3 import serving

    with serving(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3):
    """A folder of the test's own on that server."""
    return f"s3://bucket/{uuid.uuid4().hex}"
