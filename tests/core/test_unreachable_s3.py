"""S3 that cannot be used. Every endpoint is a loopback socket of the test's own."""

import os
import socket

import pytest

from pixelgate.core import files
from pixelgate.core.files import stores
from tests.support import make_folder

KEYS = ["--s3_access_key_id=made-up", "--s3_secret_access_key=made-up"]


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    """A socket that refuses connections, until it is made to listen."""
    pytest.importorskip("boto3")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setattr(stores, "_FIRST_ANSWER_SECONDS", 0.1)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.getsockname()))
        yield server
    files.use_beam_options(["--job_name=without-keys"])


def test_missing_credentials_are_named(tmp_path, endpoint, cli):
    source, url = make_folder(tmp_path / "in", ["a/0.jpg"]), "s3://bucket/data"
    for command in (["convert", source, url], ["convert", url, tmp_path / "out"], ["inspect", url]):
        ran = cli(*command)
        assert (ran.code, ran.err.count("\n")) == (3, 1)
        assert "No credentials were found for s3://bucket; set AWS_ACCESS_KEY_ID" in ran.err


@pytest.mark.parametrize("is_listening", [False, True])
def test_an_endpoint_that_does_not_answer_is_named(tmp_path, endpoint, cli, is_listening):
    if is_listening:
        endpoint.listen()
    ran = cli("convert", make_folder(tmp_path, ["a/0.jpg"]), "s3://bucket/out", "--", *KEYS)
    assert (ran.code, ran.err.count("\n")) == (3, 1)
    assert os.environ["AWS_ENDPOINT_URL"] in ran.err
    assert "--s3_endpoint_url" in ran.err
