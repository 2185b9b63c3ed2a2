"""Divides a sortie's spraying into passes, each with its height, speed, wind and distance from the sensitive areas."""

import cmath
import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import shapely

from calibration.geometry.position import from_xy, to_xy_arrays
from edge.core.wind import compute_from_deg
from edge.job.conditions import SprayConditions
from ground.jobs.alarms import format_utc
from ground.jobs.record_schema import ConditionsSummary, PassEntry, SensitiveAreaDistance

MAX_COURSE_CHANGE_RAD = math.radians(30)  # within one pass
MAX_SAMPLE_GAP_S = 2.0

SensitiveShapes = Sequence[tuple[str, shapely.Geometry]]  # each with its name


def select_spraying_conditions(conditions: Sequence[SprayConditions], strips: np.ndarray) -> list[SprayConditions]:
    """Return the samples that are nearest in time to one of `strips`."""
    return [conditions[index] for index in np.unique(_find_nearest_samples(conditions, strips)) if index >= 0]


def summarize_conditions(samples: Sequence[SprayConditions]) -> ConditionsSummary | None:
    if not samples:
        return None
    heights_m = [sample.height_m for sample in samples]
    speeds_m_s = [abs(sample.velocity_m_s) for sample in samples]
    wind_speeds_m_s = [abs(sample.wind_m_s) for sample in samples]
    mean_wind = sum(sample.wind_m_s for sample in samples) / len(samples)
    sources = {"operator" if sample.is_wind_stated else "autopilot" for sample in samples}
    return {
        "height_m": round(fmean(heights_m), 1),
        "max_height_m": round(max(heights_m), 1),
        "speed_m_s": round(fmean(speeds_m_s), 1),
        "max_speed_m_s": round(max(speeds_m_s), 1),
        "wind_m_s": round(fmean(wind_speeds_m_s), 1),
        "max_wind_m_s": round(max(wind_speeds_m_s), 1),
        "wind_from_deg": compute_from_deg(mean_wind) if mean_wind else None,
        "wind_source": " and ".join(sorted(sources)),
    }


def describe_passes(
    conditions: Sequence[SprayConditions], strips: np.ndarray, shapes: SensitiveShapes, unix_at_zero_s: float | None
) -> list[PassEntry]:
    """`strips` are the rows of a strip table that wetted the ground. Flight that sprayed nothing is no pass."""
    sample_indices = _find_nearest_samples(conditions, strips)
    strips = strips[sample_indices >= 0]
    sample_indices = sample_indices[sample_indices >= 0]
    leg_indices = _label_legs(conditions)[sample_indices]
    passes: list[PassEntry] = []
    for leg_index in np.unique(leg_indices):
        is_in_leg = leg_indices == leg_index
        pass_strips = strips[is_in_leg]
        samples = [conditions[index] for index in np.unique(sample_indices[is_in_leg])]
        summary = summarize_conditions(samples)
        assert summary
        start_s = float(pass_strips["start_s"].min())
        end_s = float(pass_strips["end_s"].max())
        passes.append(
            {
                "number": len(passes) + 1,
                "start_utc": None if unix_at_zero_s is None else format_utc(unix_at_zero_s + start_s),
                "duration_s": round(end_s - start_s, 1),
                "course_deg": _compute_bearing_deg(sum(sample.velocity_m_s for sample in samples)),
                **summary,
                "sensitive_areas": [_measure_distance(pass_strips, name, shape) for name, shape in shapes],
            }
        )
    return passes


def _find_nearest_samples(conditions: Sequence[SprayConditions], strips: np.ndarray) -> np.ndarray:
    """Return for each strip the index of its sample, or -1 if there is none within `MAX_SAMPLE_GAP_S`."""
    if not conditions:
        return np.full(len(strips), -1)
    sample_times_s = np.array([sample.at_s for sample in conditions])
    indices = np.searchsorted((sample_times_s[1:] + sample_times_s[:-1]) / 2, strips["end_s"])
    return np.where(np.abs(sample_times_s[indices] - strips["end_s"]) <= MAX_SAMPLE_GAP_S, indices, -1)


def _label_legs(conditions: Sequence[SprayConditions]) -> np.ndarray:
    """Return each sample's leg index. A leg ends at a turn, or where an interlock interrupted the samples."""
    leg_indices = np.zeros(len(conditions), int)
    leg_velocity = conditions[0].velocity_m_s if conditions else 0j
    for index in range(1, len(conditions)):
        sample = conditions[index]
        has_turned = abs(cmath.phase(sample.velocity_m_s * leg_velocity.conjugate())) > MAX_COURSE_CHANGE_RAD
        is_new_leg = has_turned or not leg_velocity or sample.at_s - conditions[index - 1].at_s > MAX_SAMPLE_GAP_S
        leg_indices[index] = leg_indices[index - 1] + is_new_leg
        if is_new_leg:
            leg_velocity = sample.velocity_m_s
    return leg_indices


def _measure_distance(strips: np.ndarray, name: str, shape: shapely.Geometry) -> SensitiveAreaDistance:
    """The distance is from the edge of the swath, rounded down."""
    centre_lines = shapely.linestrings(*to_xy_arrays(np.column_stack([strips["start"], strips["end"]])))
    area_xy, swath_xy = shapely.get_coordinates(shapely.shortest_line(shape, shapely.multilinestrings(centre_lines)))
    offset_m = from_xy(*area_xy) - from_xy(*swath_xy)
    distance_m = max(abs(offset_m) - float(strips["width_m"].max()) / 2, 0)
    return {"name": name, "distance_m": math.floor(distance_m * 10) / 10, "bearing_deg": _compute_bearing_deg(offset_m)}


def _compute_bearing_deg(vector: complex) -> int:
    return round(math.degrees(cmath.phase(vector))) % 360
