import pytest

from morphlm import InputError
from morphlm.redaction import bare_uri, without_secrets

CASES = [
    ("https://me:secret@host/a.txt?signature=secret", "https://host/a.txt"),
    ("s3://KEY:se/cr+et@bucket/a", "s3://bucket/a"),
    ("postgresql://me:secret@host:5432/runs", "postgresql://host:5432/runs"),
    ("http://host:8000/users/@me/a.txt", "http://host:8000/users/@me/a.txt"),
    ("https://me:sec?ret@host/a", "https://host/a"),
    ("s3://bucket/a@2", "s3://bucket/a@2"),
]


@pytest.mark.parametrize(("uri", "bare"), CASES)
def test_a_uri_loses_its_secrets_and_nothing_else(uri, bare):
    assert bare_uri(uri) == bare
    assert without_secrets(f"Is it '{uri}'? Ask a@b.") == f"Is it '{bare}'? Ask a@b."


def test_an_error_quotes_no_key_of_the_environment(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "a-long-token")
    error = InputError("here", "refused a-long-token", "Renew it")
    assert str(error) == "here: refused $AWS_SESSION_TOKEN. Renew it."
    assert "a-long-token" not in repr(error)
