"""The `serve` command, as a newcomer starts it."""

import re
import socket
import subprocess
from pathlib import Path

import httpx2

from tests.support.cli import CLI_PATH, assert_cli_error


def test_demo_prints_what_signs_in_and_removes_its_files():
    with subprocess.Popen([CLI_PATH, "serve", "--demo", "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            output = "".join(process.stdout.readline() for _ in range(3))
            url, password, directory = re.match(r"Console: (\S+)\nPassword: (\S+)\nFiles: (\S+),", output).groups()
            assert url.startswith("http://127.0.0.1:")
            with httpx2.Client(base_url=url, timeout=30, trust_env=False) as client:
                assert client.get("/api/status").status_code == 401
                assert client.post("/api/session", json={"password": password}).is_success
                assert client.get("/api/status").json()["mode"] == "demo"
        finally:
            process.terminate()
    assert process.returncode == 0
    assert not Path(directory).exists()


def test_port_in_use_is_rejected_with_a_hint(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "--port" in assert_cli_error("serve", "--data", tmp_path, "--port", listener.getsockname()[1])
