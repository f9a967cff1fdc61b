import socket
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


@pytest.mark.parametrize(("ending", "status"), [(KeyboardInterrupt, "KILLED"), (OSError, "FAILED")])
def test_a_resumed_run_is_one_run_with_one_curve(store, ending, status):
    key, tracker = uuid.uuid4().hex, Tracker(store)

    def start(parent):
        child = parent.child("model", "bert +m", {"marking": "+m"})
        child.start()
        return child

    with pytest.raises(ending), tracker.parent(key, "out") as parent:  # noqa: PT012
        first = start(parent)
        first.log_curve(curve(2, 3))  # the driver was stopped before it heard of step 1
        raise ending
    assert {tracker.client.get_run(run.id).info.status for run in (parent, first)} == {status}

    with Tracker(store).parent(key, "out") as same_parent:
        again = start(same_parent)
        assert tracker.client.get_run(again.id).info.status == "RUNNING"
        again.log_curve(curve(2, 3, 4, 3, 4))
        again.log_curve(curve(1, 2, 3, 4, 5))
    assert (same_parent.id, again.id) == (parent.id, first.id)
    assert steps(tracker, first) == [1, 2, 3, 4, 5]
    stored = tracker.client.get_run(first.id)
    assert stored.info.status == "FINISHED"
    assert stored.data.tags["mlflow.parentRunId"] == parent.id


def test_what_the_store_could_not_take_is_sent_later(store, monkeypatch, capsys):
    tracker = Tracker(store)
    with tracker.parent(uuid.uuid4().hex, "out") as run:
        with monkeypatch.context() as outage:
            for call in ("log_batch", "get_experiment"):
                outage.setattr(tracker.client, call, lambda *_: 1 / 0)
            run.log_curve(curve(1))
            run.log_curve(curve(2))
        assert steps(tracker, run) == []
    assert steps(tracker, run) == [1, 2]
    assert capsys.readouterr().err.count("did not answer") == 1


def test_a_call_that_is_refused_does_not_hold_up_the_rest(store, monkeypatch, capsys):
    tracker = Tracker(store)
    monkeypatch.setattr(tracker.client, "log_text", lambda *_: 1 / 0)
    with tracker.parent(uuid.uuid4().hex, "out") as run:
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
