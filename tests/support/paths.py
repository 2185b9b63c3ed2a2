"""Locations of the repository, the stored fixtures and the optional external data."""

from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
STORED = REPOSITORY / "tests" / "compatibility" / "stored"
SHARED = REPOSITORY.parent / "shared"
