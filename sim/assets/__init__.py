"""Model files that ship with the simulator."""

from pathlib import Path

SHIPPED_GRADER = Path(__file__).with_name("grader.model")
