"""Batch replay, the `season` command: every flight in a directory, replayed with a new model or rig and compared."""
