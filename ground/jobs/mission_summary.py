"""The figures of a job's plan as text, in the job's units, for `job mission` and the console."""

import math
from typing import NamedTuple

from edge.config.job import Product
from edge.preflight.envelope import format_margin_parts
from ground.jobs.dose_forecast import forecast_dose_accuracy, format_dose_forecast
from ground.jobs.mission_export import JobPlan
from ground.jobs.planning.passes import TRACKING_ERROR_M
from ground.jobs.units import UNITS_BY_SYSTEM

LARGER_PRODUCT_UNITS = {"ml": "L", "g": "kg"}
MIN_REPORTED_AREA_M2 = 1


class LoadSummary(NamedTuple):
    """One sortie, or the sum of all."""

    area: str
    volume: str  # empty if the flow is not known
    products: list[str]  # the amount of each product in that volume
    minutes: int


def summarize_load(plan: JobPlan, area_m2: float, volume_l: float, duration_s: float) -> LoadSummary:
    units = UNITS_BY_SYSTEM[plan.job.units]
    return LoadSummary(
        area=units.area.format_value(area_m2, 3),
        volume=units.volume.format_value(volume_l, 2 if volume_l < 10 else 1) if volume_l else "",
        products=[_format_product(product, volume_l) for product in plan.job.details.tank_mix if product.per_l]
        if volume_l
        else [],
        minutes=math.ceil(duration_s / 60),
    )


def summarize_sorties(plan: JobPlan) -> list[LoadSummary]:
    return [summarize_load(plan, sortie.area_m2, sortie.volume_l, sortie.duration_s) for sortie in plan.sorties]


def summarize_total(plan: JobPlan) -> LoadSummary:
    volume_l = sum(sortie.volume_l for sortie in plan.sorties)
    duration_s = sum(sortie.duration_s for sortie in plan.sorties)
    return summarize_load(plan, plan.lane_plan.treated_area_m2, volume_l, duration_s)


def describe_untreated_ground(plan: JobPlan) -> list[str]:
    """Return a sentence for the margin, and for each other reason why ground is not planned."""
    lane_plan = plan.lane_plan
    format_area = UNITS_BY_SYSTEM[plan.job.units].area.format_value
    sentences = [
        f"Margin: {format_margin_parts(lane_plan.margin_parts)} "
        f"Lanes allow {TRACKING_ERROR_M} m more for tracking error.",
        f"{format_area(lane_plan.unreachable_area_m2, 3)} is within the {lane_plan.margin_m:.1f} m margin, "
        "too narrow to spray, or where the aircraft is too slow.",
    ]
    if lane_plan.downwind_area_m2 >= MIN_REPORTED_AREA_M2:
        sentences.append(f"{format_area(lane_plan.downwind_area_m2, 3)} in a downwind buffer is left for another wind.")
    if lane_plan.separated_area_m2 >= MIN_REPORTED_AREA_M2:
        sentences.append(
            f"{format_area(lane_plan.separated_area_m2, 3)} is beyond a no-fly exclusion that divides the field. "
            "Plan it with a --home on that side."
        )
    return sentences


def describe_flight(plan: JobPlan) -> list[str]:
    """Return what the pilot needs to know to mix and fly the sorties."""
    parameters = plan.parameters
    job = plan.job
    sentences = []
    if plan.rig.tank and plan.rig.tank.reserve_l:
        reserve = UNITS_BY_SYSTEM[job.units].volume.format_value(plan.rig.tank.reserve_l, 2)
        sentences.append(f"Mix {reserve} more for the first load: that reserve stays in the tank.")
    if job.spray == "crop" or (job.dose and job.dose.by_grade):
        sentences.append("The volumes are upper limits: they assume that all ground is sprayed, at the highest rate.")
    if job.dose:
        accuracy = forecast_dose_accuracy(plan.rig, parameters.height_m, parameters.speed_m_s, parameters.wind)
        sentences.append(format_dose_forecast(accuracy))
    speed_m_s = parameters.speed_m_s
    sentences.append(f"Transits are flown at {parameters.effective_transit_height_m:g} m, with the valve closed.")
    sentences.append(
        f"Set WP_SPD to {speed_m_s:g} (before ArduCopter 4.7, WPNAV_SPEED to {speed_m_s * 100:g}). "
        "After an interruption, the aircraft flies at that speed until the next waypoint."
    )
    return sentences


def _format_product(product: Product, volume_l: float) -> str:
    amount = (product.per_l or 0) * volume_l
    unit: str = product.unit
    if amount >= 1000 and unit in LARGER_PRODUCT_UNITS:
        amount /= 1000
        unit = LARGER_PRODUCT_UNITS[unit]
    digit_count = 0 if amount >= 100 else 1 if amount >= 10 else 2
    return f"{amount:,.{digit_count}f} {unit} of {product.name or 'product'}"
