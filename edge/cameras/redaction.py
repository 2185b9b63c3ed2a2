"""Removal of credentials from camera sources before they appear in messages."""

import re

PLACEHOLDER = "***"
# Matches up to the last "@", because users paste passwords that contain unescaped "@", "/" and spaces.
USER_INFO_PATTERN = re.compile(r"(?<=://).*@", re.DOTALL)
# Some cameras take the password in the URL's path or query, and GStreamer takes it as an element property.
SECRET_PARAMETER_PATTERN = re.compile(
    r"""((?:pass(?:word|wd|phrase)?|pwd?|token|secret|key|auth)\s*=\s*)("[^"]*"|'[^']*'|[^&\s]*)""", re.IGNORECASE
)


def redact_credentials(source: str) -> str:
    """Replace any user name, password or token in `source` with `PLACEHOLDER`."""
    without_user_info = USER_INFO_PATTERN.sub(f"{PLACEHOLDER}@", source)
    return SECRET_PARAMETER_PATTERN.sub(rf"\1{PLACEHOLDER}", without_user_info)
