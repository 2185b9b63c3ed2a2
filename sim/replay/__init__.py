"""Replay of recorded flights through the control core."""
