"""The exception type of this package."""


class LinkError(Exception):
    """A log or a link to the autopilot cannot be used. The message names the cause and the remedy."""
