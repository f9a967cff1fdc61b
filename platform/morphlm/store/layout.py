"""The name of every file and folder in an output folder. `docs/formats.md` describes them.

Packages below this one write lexicons, model folders and checkpoints. They define the names of
those files, which are repeated here by reference.

In this package a *path* is relative to the output folder, and a *folder* or *location* is complete.
"""

import re

from morphlm.models import description
from morphlm.subwords import lexicon, tokenizer
from morphlm.subwords.learning import segmentation_file
from morphlm.training import curve, task

# At the top of the output folder.
OUTPUT_RECORD_FILE = "output.json"
RESULTS_FILE = "results.json"
REPORT_PAGE = "report.html"
RESULTS_MARKDOWN = "results.md"
RESULTS_CSV = "results.csv"
RESULTS_LATEX = "results.tex"
DIFFERENCES_CSV = "differences.csv"
MLFLOW_DATABASE = "mlflow.db"
MLFLOW_ARTIFACTS = "mlartifacts"
BEST = "best"
INPUT_CACHE = "inputs"
SET_ASIDE = "set-aside"
LEASE_PREFIX = "lease-"

# The kinds of stage. A stage's folder is KIND/NAME-KEY.
SENTENCES = "sentences"
LEXICONS = "lexicons"
TOKENS = "tokens"
MARKED_TEXT = "text"
STATISTICS = "statistics"
MODELS = "models"
SCORES = "scores"
RESCORING = "rescoring"
BASELINES = "baselines"
PREPARATION = (SENTENCES, LEXICONS, TOKENS, MARKED_TEXT, STATISTICS)

# In every finished stage.
MANIFEST_FILE = "manifest.json"

# In a stage of LEXICONS or TOKENS.
LEXICON_FILE = lexicon.FILE
SEGMENTATION_FILE = segmentation_file.FILE
VOCABULARY_FILE = tokenizer.VOCABULARY_FILE

# Folders of Parquet shards. The splits also name the stages of their scores.
TRAIN = "train"
VALIDATION = "validation"
TEST = "test"
WORD_COUNTS = "counts"
SENTENCE_SCORES = "sentences"
UTTERANCES = "utterances"
IN_TRAINING = "in-training"

# In a model's stage, beside its stages of SCORES and RESCORING.
ATTEMPT_FILE = "attempt.json"
CURVE_FILE = curve.FILE
CHECKPOINTS = task.CHECKPOINTS_FOLDER
MODEL = task.MODEL_FOLDER
WEIGHTS = f"{MODEL}/{description.WEIGHTS_FILE}"
MODEL_NGRAM = f"{MODEL}/{description.NGRAM_FILE}"
LARGE_FILES = (WEIGHTS, MODEL_NGRAM)
CARD = f"{MODEL}/{description.CARD_FILE}"
MODEL_LEXICON = f"{MODEL}/{LEXICON_FILE}"
MODEL_TOKENIZER = f"{MODEL}/{description.TOKENIZER_FILE}"
MODEL_UNTRACKED = (CHECKPOINTS, SCORES, RESCORING, ATTEMPT_FILE, CARD)
"""What may change in a model's stage, or be deleted, without undoing it."""


def stage_path(kind: str, name: str, key: str) -> str:
    """Return a stage's path, relative to the output folder or to the stage that holds it."""
    return f"{kind}/{name}-{key}"


def key_in(path: str) -> str:
    """Return the key at the end of a stage's path."""
    return path.rpartition("-")[2]


def name_in(path: str) -> str:
    """Return the name in a stage's path, between its kind and its key."""
    return path.rpartition("/")[2].rpartition("-")[0]


def is_stage_path(path: str) -> bool:
    """Tell whether a path has the form KIND/NAME-KEY."""
    return re.fullmatch(r"\w+/.+-[0-9a-f]{16}", path) is not None


def model_dir(stage: str) -> str:
    """Return the path of the model folder in a model's stage."""
    return f"{stage}/{MODEL}"


def stage_of(model_dir: str) -> str:
    """Return the path of the stage that holds a model folder."""
    return model_dir.rpartition("/")[0]


def output_of(model_folder: str) -> str | None:
    """Return the output folder in which a model folder seems to lie, by its absolute location."""
    match = re.fullmatch(rf"(.*)/{MODELS}/[^/]+/[^/]+", model_folder, re.DOTALL)
    return (match[1] or "/") if match else None


def baseline_path(folder: str) -> str:
    """Return the path of a stage of a baseline's scores, given its folder."""
    return f"{BASELINES}/{folder.rpartition('/')[2]}"


def shards_of(split: str) -> str:
    """Return the subfolder of a stage of sentences that holds a split or a named test."""
    return split if split in (TRAIN, VALIDATION) else TEST


def in_training(text_key: str) -> str:
    """Return the file, in a stage of statistics, of a test text's sentences that training has."""
    return f"{IN_TRAINING}/{text_key}.parquet"


def best_recipe(model: str, marking_slug: str) -> str:
    """Return the path of the recipe that a sweep writes for a winner."""
    return f"{BEST}/{model}-{marking_slug}.yaml"


def input_cache(text: str) -> str:
    """Return the path of the cached fingerprints of a text, given its recipe key."""
    return f"{INPUT_CACHE}/{text}.json.gz"


def lease_file(job_id: str) -> str:
    """Return the name of a job's lease file."""
    return f"{LEASE_PREFIX}{job_id}.json"


def is_lease_file(name: str) -> bool:
    """Tell whether a file at the top of the output folder is a lease."""
    return name.startswith(LEASE_PREFIX) and name.endswith(".json")
