"""An EC2 instance's credentials, from a mock metadata service on loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from s3fs import S3FileSystem

from morphlm import InputError, storage


class Metadata(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.answer(200, "token")

    def do_GET(self):
        if self.server.refusals:
            self.server.refusals -= 1
            self.answer(429, "")
        else:
            self.answer(200, "role" if self.path.endswith("/") else json.dumps(self.server.key))

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def metadata(s3, bucket, monkeypatch):
    """Make the mock the only source of the S3 server's key. It first answers 429 if told to."""
    s3.put(bucket, {"a": b"sana"})
    with HTTPServer(("127.0.0.1", 0), Metadata) as server, monkeypatch.context() as patch:
        server.refusals = 0
        server.key = {"AccessKeyId": "tests", "SecretAccessKey": s3.secret, "Token": ""}
        server.key["Expiration"] = "2999-01-01T00:00:00Z"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        # The address is set before the service is enabled, and unset after it is disabled.
        patch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        patch.setenv("no_proxy", "127.0.0.1")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
            patch.delenv(name)
        S3FileSystem.clear_instance_cache()
        yield server
        S3FileSystem.clear_instance_cache()
        server.shutdown()


def test_a_throttled_metadata_service_is_asked_again(metadata, bucket):
    metadata.refusals = 4
    assert storage.read_bytes(f"{bucket}/a") == b"sana"
    assert metadata.refusals == 0


def test_a_client_that_got_no_credentials_is_not_kept(metadata, bucket):
    metadata.refusals = 5
    with pytest.raises(InputError, match=r"/a: cannot be read \(Unable to locate credentials\)"):
        storage.read_bytes(f"{bucket}/a")
    assert storage.read_bytes(f"{bucket}/a") == b"sana"


def test_the_users_own_number_of_attempts_holds(metadata, bucket, monkeypatch):
    monkeypatch.setenv("AWS_METADATA_SERVICE_NUM_ATTEMPTS", "9")
    metadata.refusals = 8
    assert storage.read_bytes(f"{bucket}/a") == b"sana"
