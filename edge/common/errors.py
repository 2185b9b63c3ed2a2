"""The error that the command line reports with exit status 2."""


class InputError(Exception):
    """A setting or a file that the user supplied cannot be used. The message names the cause and the remedy."""
