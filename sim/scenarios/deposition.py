"""Ground-truth spray deposition. It shares no code with the runtime's impact prediction, and no formula but gravity.

Droplets of five diameters are integrated in three dimensions under Putnam's drag law, through gusts that change as they
fall. Each nozzle's fan is a triangular distribution that overlaps its neighbours' by half. Horizontal vectors are
complex numbers: north + east * 1j.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibration.geometry.position import PositionNE
from edge.config.rig import Rig
from sim.world.vehicle import GRAVITY_M_S2, VehicleState

DEPOSITION_CELL_SIZE_M = 0.5
RELATIVE_DIAMETERS = np.array(
    [0.6, 0.82, 1.0, 1.22, 1.66]
)  # diameters relative to the median; each is a fifth of the volume
FAN_OFFSETS = np.array([-0.8, -0.6, -0.4, -0.2, 0.0, 0.2, 0.4, 0.6, 0.8])  # in swath widths
FAN_WEIGHTS = (1 - np.abs(FAN_OFFSETS)) / (1 - np.abs(FAN_OFFSETS)).sum()
AIR_TO_WATER_DENSITY = 1.2e-3
AIR_KINEMATIC_VISCOSITY_M2_S = 1.5e-5
FALL_STEP_S = 0.004
PARCELS_PER_BATCH = 4000
OUTERMOST_DROPLET_COUNT = 4  # of a nozzle: the smallest and the largest diameter, at both edges of its fan


@dataclass(frozen=True)
class SprayParcel:
    """The liquid released in one simulation step."""

    step_index: int
    state: VehicleState
    volumes_l: np.ndarray  # by nozzle


class NozzleKinematics(NamedTuple):
    """The first three arrays have shape (parcels, nozzles)."""

    positions_m: np.ndarray
    heights_m: np.ndarray
    velocities_m_s: np.ndarray
    boom_directions: np.ndarray  # a unit vector to the right, for each parcel


class DepositionGrid:
    """Rows run north and columns east from `corner_m`, the centre of the south-west cell."""

    def __init__(self, corner_m: PositionNE, size_m: complex) -> None:
        self.corner_m = corner_m
        self.shape = round(size_m.real / DEPOSITION_CELL_SIZE_M), round(size_m.imag / DEPOSITION_CELL_SIZE_M)
        self.rate_l_ha = np.zeros(self.shape)
        self.pass_count = np.zeros(self.shape)  # swept area over cell area: 1 where sprayed once

    @property
    def cell_centres_m(self) -> np.ndarray:
        rows, columns = np.indices(self.shape)
        return np.asarray(self.corner_m + DEPOSITION_CELL_SIZE_M * (rows + 1j * columns))

    def add_droplets(self, positions_m: np.ndarray, volumes_l: np.ndarray, swept_areas_m2: np.ndarray) -> None:
        """Distribute each droplet bilinearly over the four nearest cells. The three arrays have the same shape."""
        row_count, column_count = self.shape
        coordinates = (positions_m.ravel() - self.corner_m) / DEPOSITION_CELL_SIZE_M
        rows = np.clip(coordinates.real, 0, row_count - 1.001)
        columns = np.clip(coordinates.imag, 0, column_count - 1.001)
        south_west_indices = rows.astype(int) * column_count + columns.astype(int)
        for row_offset, row_weights in ((0, 1 - rows % 1), (column_count, rows % 1)):
            for column_offset, column_weights in ((0, 1 - columns % 1), (1, columns % 1)):
                indices = south_west_indices + row_offset + column_offset
                for layer, amounts in ((self.rate_l_ha, volumes_l * 1e4), (self.pass_count, swept_areas_m2)):
                    densities = row_weights * column_weights * amounts.ravel() / DEPOSITION_CELL_SIZE_M**2
                    layer += np.bincount(indices, densities, layer.size).reshape(self.shape)


def deposit_parcels(
    grid: DepositionGrid,
    rig: Rig,
    parcels: list[SprayParcel],
    winds_m_s: np.ndarray,
    step_s: float,
    downwash_m_s: float,
) -> np.ndarray:
    """Add `parcels` to `grid`, and return the impact points of their outermost droplets.

    `winds_m_s` holds the wind velocity at each simulation step.
    """
    outermost_impacts_m = [np.zeros(0, complex)]
    swaths_m = np.array([nozzle.swath_m for nozzle in rig.nozzles])
    weights = np.tile(FAN_WEIGHTS / len(RELATIVE_DIAMETERS), (1, len(RELATIVE_DIAMETERS), 1))
    for start in range(0, len(parcels), PARCELS_PER_BATCH):
        batch = parcels[start : start + PARCELS_PER_BATCH]
        nozzles = _compute_nozzle_kinematics(rig, [parcel.state for parcel in batch])
        drifts_m = compute_droplet_drift_m(
            rig,
            heights_m=nozzles.heights_m.mean(axis=1),
            velocities_m_s=nozzles.velocities_m_s.mean(axis=1),
            step_indices=np.array([parcel.step_index for parcel in batch]),
            winds_m_s=winds_m_s,
            step_s=step_s,
            downwash_m_s=downwash_m_s,
        )
        volumes_l = np.array([parcel.volumes_l for parcel in batch])
        is_open = volumes_l != 0
        parcel_indices, nozzle_indices = np.nonzero(is_open)
        boom_directions = nozzles.boom_directions[parcel_indices]
        open_swaths_m = swaths_m[nozzle_indices]
        swept_areas_m2 = np.abs((nozzles.velocities_m_s[is_open] / boom_directions).imag) * step_s * open_swaths_m
        # From here the axes are (open nozzle of a parcel, droplet diameter, fan offset).
        swath_vectors_m = (boom_directions * open_swaths_m)[:, None, None]
        fan_centres_m = nozzles.positions_m[is_open][:, None, None] + drifts_m[parcel_indices, :, None]
        grid.add_droplets(
            positions_m=fan_centres_m + swath_vectors_m * FAN_OFFSETS,
            volumes_l=volumes_l[is_open][:, None, None] * weights,
            swept_areas_m2=swept_areas_m2[:, None, None] * weights,
        )
        outermost_impacts_m.append((fan_centres_m[:, [0, -1]] + swath_vectors_m * [-1, 1]).ravel())
    return np.concatenate(outermost_impacts_m)


def list_impact_step_indices(parcels: list[SprayParcel]) -> np.ndarray:
    """Return the step at which each impact point of `deposit_parcels` was released."""
    impact_counts = [OUTERMOST_DROPLET_COUNT * int(np.count_nonzero(parcel.volumes_l)) for parcel in parcels]
    return np.repeat(np.array([parcel.step_index for parcel in parcels], int), np.array(impact_counts, int))


def _compute_nozzle_kinematics(rig: Rig, states: list[VehicleState]) -> NozzleKinematics:
    # Each of these is a column with a row for each state.
    roll, pitch, yaw = np.array([state.angles_rad for state in states]).T[:, :, None]
    vehicle_positions_m = np.array([[complex(state.north_m, state.east_m)] for state in states])
    vehicle_velocities_m_s = np.array([[complex(*state.velocity_m_s[:2])] for state in states])
    vehicle_heights_m = np.array([[state.height_m] for state in states])
    yaw_rates_rad_s = np.array([[state.rates_rad_s[2]] for state in states])

    forward_m, right_m, down_m = np.array([nozzle.offset_m for nozzle in rig.nozzles]).T
    level_right_m = right_m * np.cos(roll) - down_m * np.sin(roll)
    rolled_down_m = right_m * np.sin(roll) + down_m * np.cos(roll)
    level_forward_m = forward_m * np.cos(pitch) + rolled_down_m * np.sin(pitch)
    level_down_m = rolled_down_m * np.cos(pitch) - forward_m * np.sin(pitch)
    lever_arms_m = (level_forward_m + 1j * level_right_m) * np.exp(1j * yaw)
    east_and_rotation_m_s = vehicle_velocities_m_s.imag + yaw_rates_rad_s * lever_arms_m
    return NozzleKinematics(
        positions_m=vehicle_positions_m + lever_arms_m,
        heights_m=vehicle_heights_m - level_down_m,
        velocities_m_s=vehicle_velocities_m_s.real + 1j * east_and_rotation_m_s,
        boom_directions=1j * np.exp(1j * yaw[:, 0]),
    )


def compute_droplet_drift_m(
    rig: Rig,
    heights_m: np.ndarray,
    velocities_m_s: np.ndarray,
    step_indices: np.ndarray,
    winds_m_s: np.ndarray,
    step_s: float,
    downwash_m_s: float,
) -> np.ndarray:
    """Return the horizontal displacement from release to impact, with shape (parcels, diameters).

    The first three arrays describe each parcel at release. Drag is integrated by the implicit Euler method.
    """
    assert rig.droplets
    diameters_m = RELATIVE_DIAMETERS * rig.droplets.median_um * 1e-6
    remaining_m = np.repeat(heights_m[:, None], len(RELATIVE_DIAMETERS), axis=1)
    horizontal_m_s = np.repeat(velocities_m_s[:, None], len(RELATIVE_DIAMETERS), axis=1)
    downward_m_s: np.ndarray = np.full(remaining_m.shape, rig.droplets.jet_m_s)
    displacements_m = np.zeros_like(horizontal_m_s)
    elapsed_s = 0.0
    while (remaining_m > 0).any():
        wind_m_s = winds_m_s[np.minimum(step_indices + int(elapsed_s / step_s), len(winds_m_s) - 1), None]
        airspeed_m_s = np.hypot(np.abs(horizontal_m_s - wind_m_s), downward_m_s - downwash_m_s) + 1e-6
        reynolds = airspeed_m_s * diameters_m / AIR_KINEMATIC_VISCOSITY_M2_S
        drag_factor = 0.75 * 24 / reynolds * (1 + np.cbrt(reynolds) ** 2 / 6)  # 3/4 of the drag coefficient
        drag_per_s = drag_factor * AIR_TO_WATER_DENSITY * airspeed_m_s / diameters_m
        damping = 1 + drag_per_s * FALL_STEP_S
        horizontal_m_s = (horizontal_m_s + wind_m_s * drag_per_s * FALL_STEP_S) / damping
        downward_m_s = (downward_m_s + (GRAVITY_M_S2 + downwash_m_s * drag_per_s) * FALL_STEP_S) / damping
        displacements_m += horizontal_m_s * np.clip(remaining_m / downward_m_s, 0, FALL_STEP_S)
        remaining_m = remaining_m - downward_m_s * FALL_STEP_S
        elapsed_s += FALL_STEP_S
    return np.asarray(displacements_m)
