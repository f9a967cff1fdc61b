import shutil
import socket
import threading
import uuid

import pytest

from morphlm import InputError
from morphlm.tracking.runs import Tracker
from morphlm.tracking.store import Store, choose_store, embedded_store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return embedded_store(str(tmp_path_factory.mktemp("runs") / "pää 100% a%20b?#"))


def curve(*steps):
    return [{"step": step, "loss": 1 / step} for step in steps]


def steps(tracker, run):
    return sorted(metric.step for metric in tracker.client.get_metric_history(run.id, "loss"))


def test_the_store_is_the_key_then_the_variable_then_embedded(store, monkeypatch):
    Tracker(store)
    assert (store.folder / "mlflow.db").exists()
    assert choose_store(None, str(store.folder)) == store
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://localhost:1")
    assert choose_store(None, "out").uri == "http://localhost:1"
    assert choose_store("http://localhost:2", "out").uri == "http://localhost:2"


def test_a_resumed_run_is_one_run_with_one_curve(store):
    key = uuid.uuid4().hex

    def start(parent):
        child = parent.child("model", "bert +m", {"marking": "+m"})
        child.start()
        return child

    with Tracker(store) as tracker:
        first = start(parent := tracker.parent(key, "out"))
        first.log_curve(curve(2, 3))  # the driver was killed before it heard of step 1

    with Tracker(store) as tracker:
        (same_parent := tracker.parent(key, "out")).end_children("KILLED")
        tracker.wait()
        assert tracker.client.get_run(first.id).info.status == "KILLED"
        again = start(same_parent)
        tracker.wait()
        assert tracker.client.get_run(first.id).info.status == "RUNNING"
        again.log_curve(curve(2, 3, 4, 3, 4))
        again.log_curve(curve(1, 2, 3, 4, 5))
    assert (same_parent.id, again.id) == (parent.id, first.id)
    assert steps(tracker, first) == [1, 2, 3, 4, 5]
    assert tracker.client.get_run(first.id).data.tags["mlflow.parentRunId"] == parent.id


def test_what_the_store_could_not_take_is_sent_later(store, monkeypatch, capsys):
    with Tracker(store) as tracker:
        run = tracker.parent(uuid.uuid4().hex, "out")
        with monkeypatch.context() as outage:
            for call in ("log_batch", "get_experiment"):
                outage.setattr(tracker.client, call, lambda *_: 1 / 0)
            run.log_curve(curve(1))
            run.log_curve(curve(2))
            tracker.wait()
            assert steps(tracker, run) == []
    assert steps(tracker, run) == [1, 2]
    assert capsys.readouterr().err.count("did not answer") == 1


def test_a_store_that_hangs_holds_up_no_caller(store, monkeypatch):
    with Tracker(store) as tracker:
        run, released = tracker.parent(uuid.uuid4().hex, "out"), threading.Event()
        monkeypatch.setattr(tracker.client, "log_text", lambda *_: released.wait(60))
        run.attach("recipe.yaml", "")
        run.log_curve(curve(1))
        assert steps(tracker, run) == []
        released.set()
    assert steps(tracker, run) == [1]


def test_a_call_that_is_refused_does_not_hold_up_the_rest(store, monkeypatch, capsys):
    with Tracker(store) as tracker:
        monkeypatch.setattr(tracker.client, "log_text", lambda *_: 1 / 0)
        run = tracker.parent(uuid.uuid4().hex, "out")
        run.attach("recipe.yaml", "")
        run.log_curve(curve(1))
    assert steps(tracker, run) == [1]
    assert "refused part of this run" in capsys.readouterr().err


def test_a_server_that_is_down_is_one_error_without_the_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot be used") as caught:
            Tracker(Store(f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}"))
    assert "hunter2" not in str(caught.value)


def test_a_copied_output_folder_leaves_the_originals_artifacts_alone(tmp_path):
    with Tracker(embedded_store(str(tmp_path / "pää"))) as tracker:
        first = tracker.parent("key", "run").id
    shutil.copytree(tmp_path / "pää", tmp_path / "copy")
    with Tracker(embedded_store(str(tmp_path / "copy"))) as tracker:
        for key in ("key", "another"):
            tracker.parent(key, "run").attach("report.html", "text")
    assert [x.parts[-5] for x in tmp_path.glob("*/mlartifacts/*/*/report.html")] == ["copy"] * 2
    assert (tmp_path / "copy/mlartifacts" / first).exists()


def test_the_variable_names_the_experiment(store, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # where a database that the user names keeps its artifacts
    usual = Tracker(store).experiment_id
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Users/me/morphs")
    with Tracker(Store(store.uri)) as tracker:
        run = tracker.client.get_run(tracker.parent("key", "out").id)
    assert tracker.client.get_experiment(run.info.experiment_id).name == "/Users/me/morphs"
    assert Tracker(Store(store.uri)).experiment_id == run.info.experiment_id != usual


def test_an_experiment_that_the_store_refuses_is_one_error(store, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "x" * 1000)
    with pytest.raises(InputError, match=r"create the experiment `x+…`.* MLFLOW_EXPERIMENT_NAME"):
        Tracker(store)
