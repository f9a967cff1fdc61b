import os
import secrets
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from morphlm.pipeline.cluster import LOOPBACK
from tests.cluster.support import RAY, fetch, free_port, started


@pytest.fixture(scope="module")
def head():
    """A local head with three CPUs."""
    # Not pytest's folder: a socket's path has to be short.
    with tempfile.TemporaryDirectory(prefix="head", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        token, port, dashboard = secrets.token_hex(32), free_port(), free_port()
        env = {**LOOPBACK, "HOME": home, "RAY_AUTH_TOKEN": token}
        arguments = ["start", "--head", "--block", "--num-cpus=3", "--num-gpus=0"]
        arguments += [f"--port={port}", f"--dashboard-port={dashboard}", f"--temp-dir={home}"]
        arguments += [f"--dashboard-agent-listen-port={free_port()}"]
        arguments += [f"--ray-client-server-port={free_port()}"]
        arguments += ["--min-worker-port=0", "--max-worker-port=0"]
        with started(arguments, Path(home, "log"), RAY, env=os.environ | env) as ray:
            url, key = f"http://127.0.0.1:{dashboard}", {"Authorization": f"Bearer {token}"}
            ray.wait_for(lambda: "Ray runtime started" in ray.output, "the head")
            ray.wait_for(lambda: fetch(f"{url}/api/version", headers=key), "the dashboard")
            attach = {**env, "RAY_ADDRESS": f"127.0.0.1:{port}"}
            yield SimpleNamespace(home=Path(home), url=url, env=env, attach=attach)
