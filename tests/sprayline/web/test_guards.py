"""Sign-in, and the checks in front of every route."""

import re

import pytest

from edge.common.errors import InputError
from sprayline.web import auth, guards
from tests.support.console import make_console, open_client


@pytest.fixture
def anonymous_client(console):
    with open_client(console, is_signed_in=False) as client:
        yield client


def list_operations(client):
    paths = client.app.openapi()["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


def test_every_route_needs_credentials(anonymous_client):
    operations = [operation for operation in list_operations(anonymous_client) if operation[1] != "/api/session"]
    assert ("GET", "/api/status") in operations
    for method, path in [*operations, ("GET", "/api/openapi.json"), ("GET", "/api/missing")]:
        assert anonymous_client.request(method, re.sub("{.*?}", "x", path)).status_code == 401, path
    assert 'type="password"' in anonymous_client.get("/").text


def test_every_route_is_in_the_manual(client, request):
    manual = (request.config.rootpath / "docs/reference/api.md").read_text()
    assert [f"{method} {path}" for method, path in list_operations(client) if f"`{method} {path}`" not in manual] == []


def test_each_installation_has_a_private_password_of_its_own(console, tmp_path):
    assert make_console(tmp_path).password == console.password != make_console(tmp_path / "other").password
    assert (console.data.root / auth.PASSWORD_FILE).stat().st_mode & 0o777 == 0o600


def test_empty_password_file_is_rejected(console, tmp_path):
    (console.data.root / auth.PASSWORD_FILE).write_text("\n")
    with pytest.raises(InputError, match="Delete the file"):
        make_console(tmp_path)


def test_session_survives_a_restart_but_not_a_new_password(client, console, tmp_path):
    ((name, token),) = client.cookies.items()
    assert name == make_console(tmp_path).authenticator.cookie_name
    assert make_console(tmp_path).authenticator.is_token_valid(token)
    assert not console.authenticator.is_token_valid(f"9{token}")
    (console.data.root / auth.PASSWORD_FILE).unlink()
    assert not make_console(tmp_path).authenticator.is_token_valid(token)


def test_wrong_passwords_lock_out_sign_in_but_not_the_stop(client, console):
    for _ in range(auth.MAX_FAILURE_COUNT):
        assert client.get("/api/status", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert client.post("/api/session", json={"password": console.password}).status_code == 429
    assert client.post("/api/stop").json() == {"is_stored": True}


def test_script_can_pass_the_password_as_a_bearer_token(anonymous_client, console):
    response = anonymous_client.get("/api/status", headers={"Authorization": f"Bearer {console.password}"})
    assert response.json()["mode"] == "laptop"


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "other.invalid"}, 400),
        ({"Host": "localhost.other.invalid"}, 400),
        ({"Host": "["}, 400),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_foreign_request_is_rejected(client, console, headers, expected_status):
    assert client.put("/api/wind", json={"speed_m_s": 1, "from_deg": 0}, headers=headers).status_code == expected_status
    assert console.aircraft.state.read_wind() is None


def test_oversized_body_is_rejected_with_or_without_a_length(client, console, monkeypatch):
    monkeypatch.setattr(guards, "MAX_UPLOAD_BYTES", 10)
    for content in (bytes(11), iter([bytes(6), bytes(6)])):
        assert client.put("/api/files/uploads/a.bin", content=content).status_code == 413
    assert list((console.data.root / "uploads").iterdir()) == []
    assert client.post("/api/session", json={"password": "x" * 2000}).status_code == 413


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ('{"speed_m_s": 270, "from_deg": 3}', "from 0 to 50"),
        ('{"speed_m_s": NaN, "from_deg": 3}', "from 0 to 50"),
        ('{"speed_m_s": null, "from_deg": 3}', "speed_m_s"),
        ("{", "JSON"),
    ],
)
def test_invalid_wind_is_rejected_with_a_hint(client, console, body, expected_text):
    response = client.put("/api/wind", content=body, headers={"Content-Type": "application/json"})
    assert response.is_client_error
    assert expected_text in response.json()["detail"]
    assert console.aircraft.state.read_wind() is None
