"""The metric and US units in which a job's figures are shown. Everything is stored and computed in metric units."""

from typing import NamedTuple

from ground.geo.rate_units import ACRE_HA, US_GALLON_L

FOOT_M = 0.3048
MILE_PER_HOUR_M_S = 0.44704
M2_PER_HA = 1e4


class Unit(NamedTuple):
    symbol: str
    metric_size: float  # in m, m², L, L/ha or m/s

    def convert(self, metric_value: float | None) -> float | None:
        return None if metric_value is None else metric_value / self.metric_size

    def format_value(self, metric_value: float, digits: int | None = None) -> str:
        """Without `digits`, the value has up to four significant digits."""
        value = metric_value / self.metric_size
        return f"{value:{'.4g' if digits is None else f',.{digits}f'}} {self.symbol}"


class Units(NamedTuple):
    length: Unit
    small_area: Unit
    area: Unit
    volume: Unit
    rate: Unit
    speed: Unit


METRIC = Units(Unit("m", 1), Unit("m²", 1), Unit("ha", M2_PER_HA), Unit("L", 1), Unit("L/ha", 1), Unit("m/s", 1))
US = Units(
    length=Unit("ft", FOOT_M),
    small_area=Unit("ft²", FOOT_M**2),
    area=Unit("ac", ACRE_HA * M2_PER_HA),
    volume=Unit("gal", US_GALLON_L),
    rate=Unit("gal/ac", US_GALLON_L / ACRE_HA),
    speed=Unit("mph", MILE_PER_HOUR_M_S),
)
UNITS_BY_SYSTEM = {"metric": METRIC, "us": US}
