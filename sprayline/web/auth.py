"""The installation's password, session tokens, and the limit on wrong passwords."""

import hmac
import math
import os
import secrets
import time
from pathlib import Path

from fastapi import HTTPException

from edge.common.errors import InputError
from edge.common.output_files import sync_directory

PASSWORD_FILE = "console-password"
PASSWORD_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"  # no characters that look alike
MIN_PASSWORD_LENGTH = 12
SESSION_COOKIE = "sprayline_session"
SESSION_LIFETIME_S = 30 * 24 * 3600
MAX_FAILURE_COUNT = 5  # from one address, within the lockout
LOCKOUT_S = 60.0
MAX_TRACKED_ADDRESSES = 1024


def generate_password() -> str:
    """Return 79 random bits, in four groups that are easy to type on a phone."""
    return "-".join("".join(secrets.choice(PASSWORD_ALPHABET) for _ in range(4)) for _ in range(4))


def load_password(data_directory: Path) -> str:
    """Create the password file on first use, readable only by its owner."""
    path = data_directory / PASSWORD_FILE
    if not path.exists():
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(generate_password() + "\n")
            file.flush()
            os.fsync(file.fileno())
        sync_directory(data_directory)
    password = path.read_text("utf-8", "replace").strip()
    if len(password) < MIN_PASSWORD_LENGTH:
        raise InputError(
            f"The password in {path} has fewer than {MIN_PASSWORD_LENGTH} characters. Delete the file to get a new one."
        )
    return password


class Authenticator:
    """Tokens are signed with the password. They outlive a server restart, and a new password revokes them all."""

    def __init__(self, password: str) -> None:
        self._password = password.encode()
        self._failures: dict[str, tuple[int, float]] = {}  # the count and the latest time, by client address
        # Cookies ignore the port, so two consoles on one computer need different cookie names.
        self.cookie_name = f"{SESSION_COOKIE}_{self._sign('cookie name')[:8]}"

    def validate_password(self, candidate: str, client_address: str) -> None:
        """Raise HTTP 401 for a wrong password, and 429 during a lockout. A lockout does not affect sessions."""
        now_s = time.monotonic()
        self._failures = {address: entry for address, entry in self._failures.items() if now_s - entry[1] < LOCKOUT_S}
        failure_count, failed_s = self._failures.get(client_address, (0, now_s))
        if failure_count >= MAX_FAILURE_COUNT or len(self._failures) >= MAX_TRACKED_ADDRESSES:
            wait_s = math.ceil(failed_s + LOCKOUT_S - now_s)
            raise HTTPException(429, f"Too many wrong passwords. Wait {wait_s} s.", {"Retry-After": str(wait_s)})
        if not hmac.compare_digest(candidate.strip().encode(errors="replace"), self._password):
            self._failures[client_address] = failure_count + 1, now_s
            raise HTTPException(401, "The password is wrong.")

    def create_token(self) -> str:
        payload = f"{int(time.time()) + SESSION_LIFETIME_S}.{secrets.token_hex(16)}"
        return f"{payload}.{self._sign(payload)}"

    def is_token_valid(self, token: str) -> bool:
        payload, _, signature = token.rpartition(".")
        if not hmac.compare_digest(signature.encode(), self._sign(payload).encode()):
            return False
        return time.time() < int(payload.partition(".")[0])

    def _sign(self, payload: str) -> str:
        return hmac.new(self._password, payload.encode(), "sha256").hexdigest()
