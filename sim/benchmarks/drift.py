"""Compare the core's droplet model with published drift deposits and swath displacements.

The model has no turbulence, evaporation or rotor vortices, so this shows how much it leaves out.
"""

import math
from statistics import NormalDist

import numpy as np
from typing_extensions import TypedDict

from edge.config.rig import Droplets
from edge.core.droplet_model import FINE_DIAMETER_RATIO, DropletModel

# Julius Kühn Institute, basic drift values for one application to field crops with a ground boom (90th percentile):
# the deposit in percent of the rate, by metres downwind of the treated area.
JKI_FIELD_CROP_PERCENT = {1: 2.77, 3: 0.95, 5: 0.57, 10: 0.29, 20: 0.15, 50: 0.06}
JKI_WIND_M_S = 3.0
HEIGHT_M = 3.0
SIZE_CLASS_COUNT = 400  # of equal volume
# By name: the median diameter in µm, and the downwash in m/s.
SPRAYS = {"coarse, strong downwash": (450, 5.0), "medium, weak downwash": (300, 3.0), "medium, no downwash": (300, 0.0)}
CROSSWINDS_M_S = 1.5, 3.0, 4.5


class DriftComparison(TypedDict):
    displacement_m_by_wind: dict[float, float]  # of the median droplet
    deposit_percent_by_distance: dict[int, float]  # downwind of where the median droplet of the last nozzle lands


def compare_drift() -> dict[str, DriftComparison]:
    return {name: _compute_drift(*spray) for name, spray in SPRAYS.items()}


def _compute_drift(median_um: float, downwash_m_s: float) -> DriftComparison:
    """Downwind of a wide, evenly sprayed field, the deposit is the fraction of the volume that drifts that far.

    Volume is log-normal over diameter, with a tenth of it finer than `FINE_DIAMETER_RATIO` of the median.
    """

    def compute_drift_s(diameter_um: float) -> float:
        droplets = Droplets(median_um=median_um).model_copy(update={"median_um": diameter_um})
        return DropletModel(droplets, downwash_m_s).compute_fall_times_s(HEIGHT_M)[0]

    log_sizes = NormalDist(math.log(median_um), math.log(FINE_DIAMETER_RATIO) / NormalDist().inv_cdf(0.1))
    quantiles = (np.arange(SIZE_CLASS_COUNT) + 0.5) / SIZE_CLASS_COUNT
    drift_times_s = np.array([compute_drift_s(math.exp(log_sizes.inv_cdf(quantile))) for quantile in quantiles])
    median_drift_s = compute_drift_s(median_um)
    excess_drifts_m = (drift_times_s - median_drift_s) * JKI_WIND_M_S
    return {
        "displacement_m_by_wind": {wind_m_s: round(wind_m_s * median_drift_s, 1) for wind_m_s in CROSSWINDS_M_S},
        "deposit_percent_by_distance": {
            distance_m: round(100 * float(np.mean(excess_drifts_m > distance_m)), 2)
            for distance_m in JKI_FIELD_CROP_PERCENT
        },
    }
