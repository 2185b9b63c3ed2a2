"""Errors, configuration loading, file output and video decoding, used by every layer above."""
