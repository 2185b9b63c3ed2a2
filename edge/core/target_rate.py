"""The application rate that a job specifies at each position."""

from collections import deque

import numpy as np

from edge.config.job import ApplicationRate
from edge.core.events import Grade

MAX_GRADE_COUNT = 24
MIN_GRADE_CONFIDENCE = 0.5  # below it, a grade takes the base rate
GRADE_RANGE_M = 3.0  # beyond the graded square, because grades are a few metres apart


class TargetRates:
    def __init__(self, dose: ApplicationRate) -> None:
        self.dose = dose
        self._grades: deque[Grade] = deque(maxlen=MAX_GRADE_COUNT)
        if dose.prescription:
            # The border has level 0, for every position outside the prescription.
            self._levels = np.pad(dose.prescription.decode_levels(), 1, constant_values=0)
            self._rates_by_level = np.array(dose.prescription.l_ha)

    @property
    def has_gaps(self) -> bool:
        """Whether the rate can be 0 anywhere."""
        return bool(self.dose.prescription) or 0 in (self.dose.l_ha, *self.dose.by_grade.values())

    def add_grade(self, grade: Grade) -> None:
        self._grades.append(grade)

    def sample_rates_l_ha(self, positions: np.ndarray) -> np.ndarray:
        """Return the rate in L/ha for each of `positions`."""
        if self.dose.prescription:
            return self.sample_prescription_l_ha(positions.real, positions.imag)
        base_l_ha = self.dose.l_ha or 0.0
        if not (self.dose.by_grade and self._grades):
            return np.full(positions.shape, base_l_ha)
        grade_rates_l_ha = np.array([self._get_grade_rate(grade, base_l_ha) for grade in self._grades])
        centres = np.array([grade.centre_m for grade in self._grades])
        distances_m = np.abs(positions[..., None] - centres)
        is_in_range = distances_m.min(axis=-1) <= self._grades[-1].side_m / 2 + GRADE_RANGE_M
        return np.where(is_in_range, grade_rates_l_ha[distances_m.argmin(axis=-1)], base_l_ha)

    def sample_prescription_l_ha(self, north_m: np.ndarray, east_m: np.ndarray) -> np.ndarray:
        """The job must have a prescription. The two arrays are broadcast."""
        prescription = self.dose.prescription
        assert prescription
        row_count, column_count = self._levels.shape
        rows = np.clip((prescription.north_m - north_m) / prescription.pitch_m + 1, 0, row_count - 1)
        columns = np.clip((east_m - prescription.west_m) / prescription.pitch_m + 1, 0, column_count - 1)
        return np.asarray(self._rates_by_level[self._levels[rows.astype(np.intp), columns.astype(np.intp)]])

    def _get_grade_rate(self, grade: Grade, base_l_ha: float) -> float:
        if grade.confidence >= MIN_GRADE_CONFIDENCE:
            return self.dose.by_grade.get(grade.label.lower(), base_l_ha)
        return base_l_ha
