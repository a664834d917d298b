"""The key, and what stands in for it on loopback."""

import socket

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from tuwen.serving.access import KEY_VARIABLE, RequireAccess

KEY = "a-key-for-this-test"


def status(key, path="/v1/models", **headers):
    client = TestClient(RequireAccess(PlainTextResponse("ok"), key), "http://127.0.0.1:8000")
    return client.get(path, headers=headers).status_code


@pytest.mark.parametrize("host", ["127.0.0.1:8000", "LOCALHOST", "[::1]:9000"])
def test_with_no_key_a_local_program_is_answered(host):
    assert status(None, host=host, authorization="Bearer unused") == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.invalid:8000"},
        {"host": "127.0.0.1.rebound.invalid"},
        {"origin": "https://page.invalid"},
        {"origin": "null"},
        {"x-forwarded-for": "192.0.2.1"},
        {"forwarded": "for=192.0.2.1"},
    ],
)
def test_with_no_key_no_web_page_or_proxy_is_answered(headers):
    assert status(None, **headers) == status(None, "/health", **headers) == 403


def test_a_key_guards_all_but_health_under_any_name():
    assert status(KEY, authorization=f"bearer {KEY}", host="proxy.invalid") == 200
    assert [status(KEY, path) for path in ("/health", "/info", "/health/x")] == [200, 401, 401]
    for wrong in (KEY, f"Bearer {KEY}x", "Bearer ", f"Basic {KEY}", "Bearer é".encode()):
        assert status(KEY, authorization=wrong) == 401


@pytest.mark.parametrize(("key", "message"), [(None, "needs an API key"), ("", "at least 16")])
def test_other_machines_are_not_listened_to_without_a_key(cli, monkeypatch, key, message):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It listens."))
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    if key is not None:
        monkeypatch.setenv(KEY_VARIABLE, key)
    status, printed, notes = cli("serve", "en", "--host", "0.0.0.0")
    assert (status, printed) == (1, "") and message in notes


def test_a_port_in_use_is_refused_before_the_model_loads(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, notes = cli("serve", "no-model", "--port", taken.getsockname()[1])
    assert status == 1 and "another --host or --port" in notes
