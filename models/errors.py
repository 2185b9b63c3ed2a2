"""The exception that the command line reports for an unusable model or training set."""


class ModelError(Exception):
    """A model file or its training data cannot be used. The message names the cause and the remedy."""
