"""Benchmarks. Sprayline and its baselines are timed in interleaved rounds of one run, on one thread."""
