"""The files of a support bundle. Only listed sources are read, and all of their text is redacted."""

import json
import platform
import subprocess
from importlib import metadata
from typing import Any

from edge.cameras.redaction import PLACEHOLDER, redact_credentials
from edge.common.errors import InputError
from edge.config.rig_file import load_rig
from sprayline.web.context import Console

MAX_LOG_LINES = 2000
JOURNAL_TIMEOUT_S = 10


def collect_support_files(console: Console, status: dict[str, Any]) -> dict[str, str]:
    """Return each file's text by its name."""
    packages = sorted({f"{package.name} {package.version}" for package in metadata.distributions()})
    log_path = console.action_log_path
    actions = log_path.read_text(errors="replace").splitlines()[-MAX_LOG_LINES:] if log_path.exists() else []
    files = {
        "versions.txt": "\n".join([platform.platform(), f"Python {platform.python_version()}", *packages]),
        "status.json": json.dumps(status, indent=1),
        "rig.json": _describe_rig(console),
        "actions.jsonl": "\n".join(actions),
    }
    if console.settings.is_onboard:
        files["service.log"] = _read_service_log()
    return {name: _redact_text(text, console.password) for name, text in files.items()}


def _describe_rig(console: Console) -> str:
    """The camera's source is left out. So is the error of an invalid rig, which may quote it."""
    setup = console.aircraft.read_setup()
    try:
        rig = setup.rig if setup else load_rig(console.get_rig_path())
    except (InputError, OSError):
        return json.dumps({"error": "The rig is missing or invalid."})
    return json.dumps(rig.to_record_dict(), indent=1)


def _read_service_log() -> str:
    command = ["journalctl", "--unit=sprayline", "--unit=sprayline-console", f"--lines={MAX_LOG_LINES}", "--no-pager"]
    try:
        return subprocess.run(command, capture_output=True, errors="replace", timeout=JOURNAL_TIMEOUT_S).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"The log could not be read: {error}"


def _redact_text(text: str, password: str) -> str:
    return "".join(f"{redact_credentials(line)}\n" for line in text.replace(password, PLACEHOLDER).splitlines())
