"""The people, animals and vehicles that a flight saw, for its summary and its report."""

from dataclasses import replace

from calibration.geometry.geodesy import LocalFrame
from edge.core.events import Hazard, HazardStatus
from ground.reports.summary_schema import HazardDescription


class HazardLog:
    def __init__(self) -> None:
        self._hazard_by_id: dict[int, Hazard] = {}

    @property
    def hazards(self) -> list[Hazard]:
        """Those that were not withdrawn, each with the time of its first view, and its latest position and image."""
        return list(self._hazard_by_id.values())

    def add_hazard(self, hazard: Hazard) -> None:
        previous = self._hazard_by_id.get(hazard.track_id)
        if hazard.status == HazardStatus.WITHDRAWN:
            self._hazard_by_id.pop(hazard.track_id, None)
        elif previous:
            jpeg = previous.jpeg if hazard.jpeg is None else hazard.jpeg
            self._hazard_by_id[hazard.track_id] = replace(hazard, exposed_s=previous.exposed_s, jpeg=jpeg)
        else:
            self._hazard_by_id[hazard.track_id] = hazard

    def describe_hazards(self, start_s: float, origin: LocalFrame | None) -> list[HazardDescription]:
        descriptions: list[HazardDescription] = []
        for hazard in self.hazards:
            latitude_deg, longitude_deg = origin.to_lat_lon_deg(hazard.position_m) if origin else (None, None)
            descriptions.append(
                {
                    "at_s": round(hazard.exposed_s - start_s, 2),
                    "latitude_deg": latitude_deg and round(latitude_deg, 7),
                    "longitude_deg": longitude_deg and round(longitude_deg, 7),
                    "size_m": round(2 * hazard.radius_m, 1),
                    "evidence": hazard.evidence,
                }
            )
        return descriptions
