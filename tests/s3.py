"""A real S3 server on loopback: SeaweedFS, with a key that is good for one bucket."""

import asyncio
import json
import os
import secrets
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.parse import unquote, urlsplit

import boto3
import botocore
import pytest
from aiobotocore.httpsession import AIOHTTPSession

from tests.cluster.support import free_port, wait_until

BUCKET = "bucket"
_SERVICES = ("master", "volume", "filer")


class Server:
    def __init__(self, folder, address):
        self._folder, self._store, self._gateway = folder, None, None
        ports = {f"{x}.port{kind}": free_port() for x in _SERVICES for kind in ("", ".grpc")}
        port = free_port()
        self.secret = f"{secrets.token_hex(10)}/{secrets.token_hex(10)}"
        self.env = {
            "AWS_ENDPOINT_URL": f"http://{address}:{port}",
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        rights = {"admin": ["Admin"], "tests": [f"{x}:{BUCKET}" for x in ("Read", "Write", "List")]}
        users = [
            {"name": x, "credentials": [{"accessKey": x, "secretKey": self.secret}], "actions": may}
            for x, may in rights.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": users}))
        options = {"dir": folder, "ip": "127.0.0.1", **ports}
        options |= {"master.telemetry": "false", "master.electionTimeout": "1s"}
        options |= {"master.volumeSizeLimitMB": 256, "volume.max": 32, "volume.minFreeSpace": 0}
        gateway = {"ip.bind": address, "port": port, "port.grpc": free_port(), "port.iceberg": 0}
        gateway["filer"] = f"127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}"
        self._options = {
            "server": options | {"filer": "true"},
            "s3": gateway | {"config": folder / "s3.json"},
        }
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.env["AWS_ENDPOINT_URL"],
            aws_access_key_id="admin",
            aws_secret_access_key=self.secret,
            config=botocore.config.Config(retries={"total_max_attempts": 1}),
        )

    def start(self):
        self._store = self._store or self._spawn("server")
        self._gateway = self._spawn("s3")
        wait_until(self._takes_a_file, "SeaweedFS", 120)

    def put(self, folder, files):
        """Upload files, by name, into a folder that is given as a URI."""

        def put_one(name):
            key = f"{folder.removeprefix(f's3://{BUCKET}/')}/{name}"
            self.client.put_object(Bucket=BUCKET, Key=key, Body=files[name])

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(put_one, files))

    def kill(self):
        """Only what answers to S3: killed and restarted, the store behind it loses files."""
        self._gateway.kill()
        self._gateway.wait()

    def close(self):
        for process in filter(None, (self._gateway, self._store)):
            process.kill()
            process.wait()

    def _spawn(self, part):
        command = ["weed", part, *(f"-{key}={x}" for key, x in self._options[part].items())]
        env = {"PATH": os.environ["PATH"]}  # it would make an administrator of our key
        with (self._folder / "log").open("a") as log:
            options = {"cwd": self._folder, "env": env, "start_new_session": True}
            return subprocess.Popen(command, stdout=log, stderr=log, **options)

    def _takes_a_file(self):
        for process in (self._store, self._gateway):
            assert process.poll() is None, (self._folder / "log").read_text()
        with suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            # A new server takes one file, and then holds all writes until it is 15 s old. A client
            # that gave up on such a write would see it land after its later ones.
            file = {"Bucket": BUCKET, "Key": "ready", "Body": b"x" * 4096}
            return self.client.put_object(**file) and self.client.put_object(**file)
        return None


@contextmanager
def serving(folder, address="127.0.0.1"):
    """While it lasts, `s3://` means this server, here and in the processes that we start."""
    if not shutil.which("weed"):
        missing = "SeaweedFS's `weed` is not on PATH; .ci/run shows how to install it"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(missing)
    server = Server(folder, address)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in server.env.items():
            patch.setenv(name, value)
        try:
            server.start()
            yield server
        finally:
            server.close()


@contextmanager
def recorded_requests(latency=0):
    """Record each request that s3fs sends, as its method and URI. A listing's method is LIST."""
    requests, send = [], AIOHTTPSession.send

    async def record(session, request):
        url = urlsplit(request.url)
        method = "LIST" if "list-type" in url.query else request.method
        requests.append((method, f"s3:/{unquote(url.path)}"))
        await asyncio.sleep(latency)
        return await send(session, request)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AIOHTTPSession, "send", record)
        yield requests
