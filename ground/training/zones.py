"""What graders and segmenters share when they divide an orthomosaic into zones."""

from collections.abc import Sequence

from edge.common.errors import InputError
from ground.geo.grade_rates import parse_rates
from ground.geo.nitrogen_product import parse_nitrogen_product
from ground.geo.prescription_files import ZoneRates
from ground.training.options import PredictOptions
from ground.trials.layout_options import PlotLayoutOptions
from ground.trials.zone_map import NON_CROP, ZoneMapSummary
from models.grading.grader import UNKNOWN

UNKNOWN_FRACTION_WARNING = 0.5


def parse_label_rates(options: PredictOptions, labels: Sequence[str]) -> ZoneRates | None:
    """Parse --rates, requiring exactly `labels` and UNKNOWN. A missing label would silently get the base rate."""
    text = options.rates
    product = parse_nitrogen_product(options.rate_unit, options.concentration)
    if text is None:
        if options.rate_unit:
            raise InputError("--unit applies to --rates. Pass both, or neither.")
        return None
    rates = parse_rates(text)
    required_labels = [*labels, UNKNOWN]
    if rates.rate_by_label.keys() != {label.casefold() for label in required_labels}:
        raise InputError(f"--rates is {text}. Pass a rate for each of {', '.join(required_labels)}, and for no other.")
    return ZoneRates(rates.rate_by_label, product)


def build_layout_options(options: PredictOptions) -> PlotLayoutOptions:
    return PlotLayoutOptions(
        polygons=options.polygons_path,
        id_field=options.id_field,
        grid=options.grid,
        guard=options.guard,
        rotation_deg=options.rotation_deg,
        block=options.block_path,
        size=options.grid_size,
        centre=options.grid_centre,
        alley=options.alley,
    )


def is_mostly_unknown(summary: ZoneMapSummary) -> bool:
    square_count = sum(zone["squares"] for name, zone in summary["zones"].items() if name != NON_CROP)
    return summary["zones"][UNKNOWN]["squares"] > UNKNOWN_FRACTION_WARNING * square_count or not square_count
