"""The settings that make a model a spot model, which opens a nozzle for any target in its swath."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SpotSettings:
    min_size_m: float = 0.08  # the diameter of the smallest target that is sprayed
    lead_m: float = 0.15  # liquid starts this far before a target
    trail_m: float = 0.15  # and stops this far after it
