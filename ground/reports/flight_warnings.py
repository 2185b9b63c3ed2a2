"""Warnings about what the camera saw, for the report of a flight or of a replay."""

from collections.abc import Iterator

from edge.core.unknown_ground import MAX_UNKNOWN_FRACTION
from ground.reports.summary_schema import FlightMetrics

HAZARD_STOP_OFF_ASSUMPTION = "Nobody was under the aircraft: the stop for people, animals and vehicles was off."
NO_CAMERA_WARNING = "There was no camera, so nothing watched for people, animals or vehicles."


def collect_perception_warnings(metrics: FlightMetrics) -> Iterator[str]:
    hazard_count = len(metrics["hazards"])
    if hazard_count:
        yield (
            f"Possible people, animals or vehicles near the track: {hazard_count}. Check their images in the report. "
            "Ground that was left dry for them is listed as missed."
        )
    unknown_fraction = metrics["unknown_fraction"]
    if unknown_fraction is not None and unknown_fraction > MAX_UNKNOWN_FRACTION:
        yield (
            f"The model did not recognise {unknown_fraction:.0%} of the ground, which was not sprayed. "
            "Learn a model from images of this field, taken with this camera."
        )
