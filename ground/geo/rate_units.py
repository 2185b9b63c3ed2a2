"""Selection of a prescription's rate column, and resolution of its unit."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from edge.common.errors import InputError
from ground.geo.map_files import MapError, format_names, normalize_whitespace

US_GALLON_L = 3.785411784
IMPERIAL_GALLON_L = 4.54609
ACRE_HA = 0.40468564224
LITRES_PER_UNIT = {
    "l": 1,
    "ml": 1e-3,
    "cl": 1e-2,
    "dl": 1e-1,
    "hl": 1e2,
    "kl": 1e3,
    "mm3": 1e-6,
    "m3": 1e3,
    "gal": US_GALLON_L,
    "impgal": IMPERIAL_GALLON_L,
    "qt": US_GALLON_L / 4,
    "pt": US_GALLON_L / 8,
    "floz": US_GALLON_L / 128,
}
HECTARES_PER_UNIT = {"ha": 1, "m2": 1e-4, "ac": ACRE_HA, "mu": 1 / 15}
CANONICAL_SPELLINGS = {
    r"lit(er|re|ro)s?|ltr?s?|dm3|升|л": "l",
    r"millilit(er|re)s?|cc|cm3|毫升|мл": "ml",
    r"(us )?gal(lon)?s?( us)?": "gal",
    r"(imp|imperial|uk) gal|gal (imp|imperial|uk)": "impgal",
    r"fl oz": "floz",
    r"hectares?|hektar|公顷|га": "ha",  # noqa: RUF001
    r"亩": "mu",
    r"acres?": "ac",
    r"gpa": "gal ac",
    r"(per|pro) ": "",
    # After a metric volume, "a" may be an are (100 m2), so it stays unresolved.
    r"(?<=gal )a|(?<=qt )a|(?<=pt )a|(?<=oz )a": "ac",
}
_AMOUNT_UNITS = "|".join([*LITRES_PER_UNIT, "kg", "lbs?", "oz", "dt", "t", "m?g"])
CONCATENATED_UNIT_PATTERN = re.compile(rf"\b(rate|dose)?({_AMOUNT_UNITS})p?(ha|ac)\b")
# John Deere and ADAPT write each factor with its exponent: gal1ac-1, [m3]1ha-1.
EXPONENT_UNIT_PATTERN = re.compile(r"\[?([a-z]+[23]?)\]?1\[?([a-z]+[23]?)\]?-1")

# These patterns apply to the output of `normalize_label`.
VOLUME_PER_AREA_PATTERN = re.compile(rf"\b({'|'.join(LITRES_PER_UNIT)}) ({'|'.join(HECTARES_PER_UNIT)})\b")
IMPERIAL_PATTERN = re.compile(r"\b(imp|imperial|uk)\b")
# A multiplier, as in "0.1 l/ha" and "l/ha x100", or a further divisor, as in "l/ha/m" (per metre of canopy).
MODIFIED_UNIT_PATTERN = re.compile(
    r"\b(x ?\d+|10+x?|0 0*1|hundreds?|thousands?)\b|\b(ha|ac|m2|mu) (m|day|year|yr|lwa)\b"
)
MASS_OR_COUNT_PATTERN = re.compile(
    r"\b(kg|lbs?|dt|tons?|tonnes?|k?seeds?|k?sds|plants)\b|\b(t|m?g) (n )?(ha|ac?|m2|mu)\b"
)
FLOW_OR_PERCENTAGE_PATTERN = re.compile(
    rf"\b(percent(age)?|pct|prcnt|[lg]pm|({'|'.join(LITRES_PER_UNIT)}) (s|sec|second|min|minute|hr|hour))\b"
)
# Parts of a unit that a column's name may have, as in "rate_gal" and "oz_ac".
COLUMN_UNIT_WORDS = {"ml", "gal", "qt", "oz", "floz", *HECTARES_PER_UNIT}
RATE_NAME_PATTERN = re.compile(r"\b((app|tgt|target|rx)?rate|dos(e|is|age)|rx|menge|aufwand\w*)\b")
UNIT_COLUMN_PATTERN = re.compile(r"((app|tgt|target|rx) ?)?((rate|dose) ?)?(units?|uom|einheit)")

SUPPORTED_UNITS = "l/ha, ml/ha, l/mu, gal/ac, qt/ac, pt/ac or floz/ac"
UNIT_HINT = f"State it in the job, as `prescription: {{file: FILE, unit: UNIT}}` under `rate`. Use {SUPPORTED_UNITS}."


class ResolvedUnit(NamedTuple):
    unit: str  # "volume/area", as keys of LITRES_PER_UNIT and HECTARES_PER_UNIT.
    description: str


def normalize_label(text: str) -> str:
    """Normalize to lower-case words: 'RateLha', 'rate (litres per ha)' and 'RATE_L_HA' all become 'rate l ha'."""
    text = unicodedata.normalize("NFKC", text).replace("%", " percent ")
    text = EXPONENT_UNIT_PATTERN.sub(r"\1 \2", text)
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).lower()  # Splits camel case.
    text = re.sub(r"[\W_]+", " ", text)
    text = CONCATENATED_UNIT_PATTERN.sub(r"\1 \2 \3", text)
    for pattern, replacement in CANONICAL_SPELLINGS.items():
        text = re.sub(rf"\b({pattern})\b", replacement, text)
    return normalize_whitespace(text)


def parse_unit(text: str) -> str | None:
    """Return the volume per area that `text` names, or None if it names none, several or a modified one."""
    label = normalize_label(text)
    units = {f"{volume}/{area}" for volume, area in VOLUME_PER_AREA_PATTERN.findall(label)}
    if len(units) != 1 or IMPERIAL_PATTERN.search(label) or MODIFIED_UNIT_PATTERN.search(label):
        return None
    return units.pop()


def get_l_ha_factor(unit: str) -> float:
    """Return the factor that converts a rate in `unit` to L/ha."""
    volume_unit, area_unit = unit.split("/")
    return LITRES_PER_UNIT[volume_unit] / HECTARES_PER_UNIT[area_unit]


def is_rate_name(name: str) -> bool:
    label = normalize_label(name)
    return bool(RATE_NAME_PATTERN.search(label) or VOLUME_PER_AREA_PATTERN.search(label))


def is_unit_column(name: str) -> bool:
    return bool(UNIT_COLUMN_PATTERN.fullmatch(normalize_label(name)))


def select_rate_column(numeric_columns: Sequence[str], requested: str | None, noun: str) -> str:
    """Return the `requested` column, or else the only one named like a rate. `noun` is "column" or "band"."""
    if requested:
        matches = [name for name in numeric_columns if name.casefold() == requested.casefold()]
    else:
        matches = [name for name in numeric_columns if is_rate_name(name)]
    if len(matches) == 1:
        return matches[0]
    if not numeric_columns:
        raise MapError(f"has no numeric {noun}, so it contains no rates. Pass a prescription map.")
    cause = f"several {noun}s of rates" if matches else f"no numeric {noun} named {requested or 'rate'!r}"
    raise MapError(f"has {cause}. Choose the {noun} among {format_names(matches or numeric_columns)}.")


def resolve_unit(column: str, unit_labels: Sequence[str], requested: str | None) -> ResolvedUnit:
    """Determine the unit from the column's name, the file's `unit_labels` and the user's `requested` unit.

    All of them must agree. A unit is never assumed: an unknown or missing one raises `MapError` unless `requested`.
    """
    requested_unit = parse_unit(requested) if requested else None
    if requested and not requested_unit:
        raise InputError(f"The unit {requested!r} is not a volume per area. Use {SUPPORTED_UNITS}.")
    texts = [column, *unit_labels]
    for text in texts:
        if MASS_OR_COUNT_PATTERN.search(normalize_label(text)):
            raise MapError(f"gives its rates as {text!r}, a mass or count. Convert them to L/ha of tank mix.")
        if FLOW_OR_PERCENTAGE_PATTERN.search(normalize_label(text)):
            raise MapError(f"gives its rates as {text!r}, a flow or percentage. Convert them to L/ha of tank mix.")

    stated_units = sorted({unit for unit in map(parse_unit, texts) if unit})
    contradicts_request = bool(requested_unit and stated_units) and requested_unit != stated_units[0]
    if len(stated_units) > 1 or contradicts_request:
        contrast = f", not {requested_unit}" if requested_unit else ""
        raise MapError(f"states {' and '.join(stated_units)}{contrast}. Use one unit throughout.")
    if requested_unit:
        return ResolvedUnit(requested_unit, f"in {requested_unit}")

    column_units = set(normalize_label(column).split()) & COLUMN_UNIT_WORDS
    if stated_units and not all(word in stated_units[0] for word in column_units):
        raise MapError(f"has rates in {column!r}, but states {stated_units[0]}. {UNIT_HINT}")
    ambiguous_labels = [label for label in unit_labels if not parse_unit(label)]
    if ambiguous_labels:
        raise MapError(f"gives its rates as {ambiguous_labels[0]!r}, whose unit is unclear. {UNIT_HINT}")
    if not stated_units:
        raise MapError(f"has rates in {column!r}, whose unit is missing or unclear. {UNIT_HINT}")
    return ResolvedUnit(stated_units[0], f"in {stated_units[0]}")
