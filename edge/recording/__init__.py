"""The flight record: everything that the core heard and decided, in MCAP."""
