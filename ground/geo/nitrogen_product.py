"""Conversion of rates in kg N/ha to rates of a fertiliser product."""

import re
from dataclasses import dataclass

from edge.common.errors import InputError
from ground.geo.grade_rates import parse_decimal

KG_N_BY_UNIT = {"g/l": 1e-3, "kg/l": 1.0, "%": 1e-2}
# The concentrations of fertilisers, with a margin: anhydrous ammonia has 82%, or 0.51 kg/L.
MIN_CONCENTRATION = 0.001
MAX_CONCENTRATION = 0.85
CONCENTRATION_HINT = "Pass the nitrogen in the product, such as 390g/L or 0.39kg/L for a liquid, or 27% for a solid."


@dataclass(frozen=True)
class NitrogenProduct:
    concentration: float  # In kg N per litre of a liquid, or per kilogram of a solid.
    is_solid: bool


def parse_nitrogen_product(rate_unit: str | None, concentration: str | None) -> NitrogenProduct | None:
    """Parse --unit and --concentration. Return None if the rates are litres of product per hectare."""
    unit = re.sub(r"[^a-z]", "", (rate_unit or "l/ha").lower())
    if unit not in ("lha", "kgnha"):
        raise InputError(f"--unit is {rate_unit!r}. Pass l/ha or kg-n/ha.")
    if unit == "lha":
        if concentration is not None:
            raise InputError("--concentration applies to rates in kg N/ha. Pass --unit kg-n/ha, or omit it.")
        return None
    if concentration is None:
        raise InputError(f"--unit kg-n/ha needs --concentration. {CONCENTRATION_HINT}")
    match = re.fullmatch(r"([\d.,]+)(k?g/l|%)", re.sub(r"[\sn]", "", concentration.lower()))
    value = (parse_decimal(match[1]) or 0) * KG_N_BY_UNIT[match[2]] if match else 0
    if not match or not MIN_CONCENTRATION <= value <= MAX_CONCENTRATION:
        raise InputError(f"--concentration {concentration!r} is not a fertiliser's. {CONCENTRATION_HINT}")
    return NitrogenProduct(value, is_solid=match[2] == "%")
