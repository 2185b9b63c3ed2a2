"""The errors that a user can correct, as the command line and the console word them."""

from edge.common.errors import InputError
from firmware_bridge.errors import LinkError
from models.errors import ModelError

USER_ERRORS = InputError, LinkError, ModelError, ModuleNotFoundError, OSError


def describe_user_error(error: Exception) -> str | None:
    """Return the cause and the remedy in one line, or None if `error` is a defect in Sprayline."""
    if isinstance(error, InputError | LinkError | ModelError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        from models.extras import get_install_hint

        return get_install_hint(error.name) or None
    if isinstance(error, OSError):
        cause = error.strerror or error
        return f"{error.filename or 'A file'}: {cause}. Check the path, its permissions and free space."
    return None
