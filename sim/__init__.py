"""Replay of recorded flights, the simulator and benchmarks."""
