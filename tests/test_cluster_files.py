"""The cluster files, checked without a cloud, a network or a running Ray."""

import copy
import json
import re
import shlex
import shutil
import subprocess
import tomllib
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from ray._private import ray_constants
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import prepare_config, validate_config

from morphlm.pipeline.resources import launchable, place
from morphlm.recipe import load_recipe, parse_overrides
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:ray.serve")

INSTANCES = {"m6i.4xlarge": (16, 0), "g6e.2xlarge": (8, 1), "g6e.12xlarge": (48, 4)}  # CPUs, GPUs
HEAD = "10.0.0.1:6379"
PAST = '{"action": "terminate", "time": "2020-01-01T00:00:00Z"}'


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


PROJECT = tomllib.loads(read("pyproject.toml"))["project"]
PINS = {
    canonicalize_name(name): version
    for name, version in re.findall(r"^([\w.-]+)==(\S+)", read("constraints.txt"), re.MULTILINE)
}


@pytest.fixture(scope="module")
def aws():
    """As `ray up` sees it, merged with Ray's defaults."""
    return prepare_config(yaml.safe_load(read("cluster.yaml")))


@pytest.fixture(scope="module")
def rayjob():
    return yaml.safe_load(read("jobs/rayjob.yaml"))["spec"]


@pytest.fixture(scope="module")
def kuberay(rayjob):
    """As KubeRay's autoscaler sees it. Deriving this also validates it."""
    metadata = {"name": "morphlm", "namespace": "default"}
    return _derive_autoscaling_config_from_ray_cr(
        {"metadata": metadata, "spec": copy.deepcopy(rayjob["rayClusterSpec"])}
    )


@pytest.fixture(params=["aws", "kuberay"])
def config(request):
    return request.getfixturevalue(request.param)


def commands(config):
    return [line for key, lines in config.items() if key.endswith("_commands") for line in lines]


def the_one(lines, text):
    [line] = [line for line in lines if text in line]
    return line


def parse_ray(command, arguments):
    """The options as Ray's command line reads them. The command is not run."""
    from ray.scripts.scripts import cli  # late, so that the filter above covers its imports

    return cli.commands[command].make_context(command, arguments).params


def ray_start(lines):
    """The variables set for `ray start`, and its options."""
    before, after = the_one(lines, "ray start").split("ray start")
    variables = dict(word.split("=", 1) for word in shlex.split(before) if "=" in word)
    return variables, parse_ray("start", shlex.split(after))


def pods(rayjob):
    cluster = rayjob["rayClusterSpec"]
    return [g["template"]["spec"] for g in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]


def environment(container):
    return {variable["name"]: variable["value"] for variable in container["env"]}


def test_ray_accepts_the_cluster_file(aws):
    validate_config(aws)


def test_the_files_that_nodes_use_are_sent_to_them(aws):
    assert all((ROOT / local).exists() for local in aws["file_mounts"].values())
    used = re.findall(r"(~/setup/node)/(\S+)", " ".join(commands(aws)))
    assert used
    assert all((ROOT / aws["file_mounts"][folder] / name).is_file() for folder, name in used)
    for name in ("pyproject.toml", "constraints.txt"):
        assert aws["file_mounts"][f"~/setup/{name}"] == name


@pytest.mark.parametrize("key", ["head_setup_commands", "worker_setup_commands"])
def test_nodes_install_only_the_projects_pins(aws, key):
    """So neither the nightly Ray nor the unpinned boto3 of Ray's defaults."""
    install = the_one(aws[key], "pip install")
    assert install.endswith("--requirement pyproject.toml --extra s3 --constraint constraints.txt")
    assert not re.search(r"ray-wheels|\.dev0|nightly", json.dumps(aws))


def test_all_that_nodes_install_is_pinned_within_its_range():
    install = the_one(read("jobs/node/Dockerfile").splitlines(), "pip install")
    [extras] = re.findall(r"--constraint constraints.txt '\.\[(.+)\]'", install)
    assert "s3" in extras.split(",")
    optional = [line for e in extras.split(",") for line in PROJECT["optional-dependencies"][e]]
    for requirement in map(Requirement, PROJECT["dependencies"] + optional):
        assert PINS[canonicalize_name(requirement.name)] in requirement.specifier
    assert "boto3" in {Requirement(r).name for r in PROJECT["optional-dependencies"]["s3"]}
    assert "+" not in PINS["torch"]  # as in 2.13.0+cpu


def test_python_and_ray_agree_with_the_project(aws, rayjob):
    [python] = re.findall(r"--python (3\.\d+\.\d+) ", the_one(aws["setup_commands"], "uv venv"))
    assert python in SpecifierSet(PROJECT["requires-python"])
    assert f"\nFROM python:{python}-" in read("jobs/node/Dockerfile")
    assert rayjob["rayClusterSpec"]["rayVersion"] == PINS["ray"]
    assert len({c["image"] for pod in pods(rayjob) for c in pod["containers"]}) == 1


def test_workers_scale_from_zero_and_the_head_does_no_work(config):
    kinds = config["available_node_types"]
    assert kinds[config["head_node_type"]]["resources"]["CPU"] == 0
    assert all(kind["min_workers"] == 0 for kind in kinds.values())
    assert config["max_workers"] == sum(kind["max_workers"] for kind in kinds.values())
    assert any(m.count and m.cpus and not m.gpus for m in launchable(config))


def test_gpu_nodes_are_kept_for_gpu_work(config):
    assert all(machines.is_gpu_only == bool(machines.gpus) for machines in launchable(config))


def test_nothing_is_left_running(aws, rayjob):
    assert aws["provider"]["cache_stopped_nodes"] is False
    assert rayjob["shutdownAfterJobFinishes"] is True
    assert rayjob["rayClusterSpec"]["enableInTreeAutoscaling"] is True
    assert {group["replicas"] for group in rayjob["rayClusterSpec"]["workerGroupSpecs"]} == {0}


def test_the_base_recipe_trains_all_its_models_at_once(config):
    recipe = load_recipe("base", {"corpus": "text"})
    models = len(recipe.models) * len(recipe.markings)
    placed = place(
        recipe.workers, recipe.device, models, launchable(config), recipe.cpus_per_worker
    )
    assert (placed.device, placed.models_at_once) == ("cuda", models)
    assert placed.cpus == recipe.cpus_per_worker


def test_resources_are_those_of_the_instance_types(aws):
    for name, kind in aws["available_node_types"].items():
        if name != aws["head_node_type"]:
            stated = kind["resources"]["CPU"], kind["resources"].get("GPU", 0)
            assert stated == INSTANCES[kind["node_config"]["InstanceType"]], name


def test_only_the_gpus_are_spot_and_have_an_on_demand_twin(aws):
    nodes = {n: dict(kind["node_config"]) for n, kind in aws["available_node_types"].items()}
    assert nodes["gpu_spot"].pop("InstanceMarketOptions") == {"MarketType": "spot"}
    assert nodes["gpu_spot"] == nodes["gpu_on_demand"]
    assert not any("InstanceMarketOptions" in node for node in nodes.values())


def test_every_node_has_a_role_and_a_disk_for_the_largest_corpus_in_the_guide(aws):
    for kind in aws["available_node_types"].values():
        assert kind["node_config"]["IamInstanceProfile"]["Name"] in read("docs/cluster.md")
        [disk] = kind["node_config"]["BlockDeviceMappings"]
        assert disk["Ebs"]["VolumeSize"] >= 250
    assert "aws_credentials" not in aws["provider"]


def test_on_aws_the_interfaces_are_on_loopback_and_jobs_find_mlflow(aws):
    assert aws["auth_mode"] == "token"
    assert "security_group" not in aws["provider"]  # Ray's own admits only SSH from outside
    assert "0.0.0.0" not in json.dumps(aws)
    variables, options = ray_start(aws["head_start_ray_commands"])
    assert options["dashboard_host"] == "127.0.0.1"
    server = the_one(aws["head_start_ray_commands"], "mlflow server")
    [port] = re.findall(r"--host 127\.0\.0\.1 --port (\d+)", server)
    assert variables["MLFLOW_TRACKING_URI"] == f"http://127.0.0.1:{port}"


def test_workers_join_the_head_and_report_no_usage(aws):
    head_variables, head = ray_start(aws["head_start_ray_commands"])
    variables, worker = ray_start(aws["worker_start_ray_commands"])
    assert worker["address"] == f"$RAY_HEAD_IP:{head['port']}"
    assert the_one(aws["worker_start_ray_commands"], "drain_on_notice").endswith(worker["address"])
    assert head_variables["RAY_USAGE_STATS_ENABLED"] == variables["RAY_USAGE_STATS_ENABLED"] == "0"


def test_on_kuberay_nothing_is_exposed_and_jobs_find_mlflow(rayjob):
    assert rayjob["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    assert rayjob["rayClusterSpec"]["headGroupSpec"]["serviceType"] == "ClusterIP"
    ray, mlflow = pods(rayjob)[0]["containers"]
    options = dict(option.split("=", 1) for option in mlflow["args"])
    assert options["--host"] == "127.0.0.1"
    assert environment(ray)["MLFLOW_TRACKING_URI"] == f"http://127.0.0.1:{options['--port']}"


def test_a_pod_drains_before_it_is_killed(rayjob):
    for pod in pods(rayjob)[1:]:
        [(name, seconds)] = environment(pod["containers"][0]).items()
        assert hasattr(ray_constants, name)
        assert 60 <= int(seconds) < pod["terminationGracePeriodSeconds"]


def test_the_rayjobs_command_is_a_valid_job(rayjob):
    _, script, recipe, *keys = shlex.split(rayjob["entrypoint"])
    assert (ROOT / script.removeprefix("/opt/morphlm/")).is_file()
    assert load_recipe(recipe, parse_overrides(keys)).output.startswith("s3://")


# Each takes its next answer from a file, and fails on an empty one.
FAKES = {
    "curl": """
        case "$*" in
            *"-X PUT"*/api/token) answer tokens ;;
            *"metadata-token: secret "*/meta-data/spot/instance-action) answer notices ;;
            *) exit 22 ;;
        esac""",
    "ray": """printf '%s\\t' "$RAY_ADDRESS" "$@" >> calls; echo >> calls; answer drains""",
    "sleep": """echo >> sleeps; answer rounds || kill "$PPID" """,
}
ANSWER = """
answer() {
    mapfile -t lines < "$1"
    printf '%s\\n' "${lines[@]:1}" > "$1"
    [[ ${lines[0]} ]] && echo "${lines[0]}"
}"""


def watch(folder, notices, tokens=("secret",) * 6, drains=("accepted",)):
    """Runs the spot loop for at most six rounds. No real `curl` or `ray` is on its PATH."""
    bash, programs = shutil.which("bash"), folder / "bin"
    programs.mkdir()
    (programs / "date").symlink_to(shutil.which("date"))
    for name, body in FAKES.items():
        (programs / name).write_text(f"#!{bash}{ANSWER}\n{body}\n")
        (programs / name).chmod(0o700)
    answers = {"notices": notices, "tokens": tokens, "drains": drains, "rounds": ["more"] * 5}
    for name, lines in {**answers, "calls": [], "sleeps": []}.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines))
    script = [bash, ROOT / "jobs/node/drain_on_notice.sh", HEAD]
    done = subprocess.run(script, cwd=folder, env={"PATH": str(programs)}, timeout=60)
    calls = []
    for line in (folder / "calls").read_text().splitlines():
        address, command, *options = line.strip().split("\t")
        assert address == HEAD
        calls.append(parse_ray(command, options))
    waits = len((folder / "sleeps").read_text())
    return SimpleNamespace(ended=done.returncode == 0, calls=calls, waits=waits)


def notice(seconds):
    end = datetime.now(UTC) + timedelta(seconds=seconds)
    return json.dumps({"action": "terminate", "time": f"{end:%Y-%m-%dT%H:%M:%SZ}"})


def test_a_spot_notice_drains_this_node_with_the_time_that_is_left(tmp_path):
    watched = watch(tmp_path, ["", "", notice(80)])
    [call] = watched.calls
    assert (watched.ended, watched.waits) == (True, 2)
    assert (call["address"], call["node_id"]) == (HEAD, None)
    assert call["reason"] == "DRAIN_NODE_REASON_PREEMPTION"
    assert 20 < call["deadline_remaining_seconds"] <= 80


def test_without_a_notice_the_loop_only_waits(tmp_path):
    watched = watch(tmp_path, [])
    assert (watched.ended, watched.calls, watched.waits) == (False, [], 6)


def test_the_loop_outlasts_failures_of_the_metadata_service_and_of_ray(tmp_path):
    tokens = ["", "secret", "secret"]
    watched = watch(tmp_path, [notice(120)] * 2, tokens, drains=["", "accepted"])
    assert (watched.ended, len(watched.calls), watched.waits) == (True, 2, 2)


@pytest.mark.parametrize(
    ("text", "seconds"), [(PAST, 0), ('{"time": "soonish"}', 100), ("{}", 100)]
)
def test_a_late_or_unreadable_notice_still_drains(tmp_path, text, seconds):
    [call] = watch(tmp_path, [text]).calls
    assert call["deadline_remaining_seconds"] == seconds
