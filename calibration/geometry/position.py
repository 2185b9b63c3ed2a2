"""Horizontal positions and velocities, and their conversion to GIS axis order.

Both are complex numbers: the real part is north and the imaginary part is east. `abs` is then a distance or a speed,
and `cmath.phase` is a bearing, clockwise from north. Arrays of them have a complex dtype. `0j` is a valid value and is
falsy, so compare an optional one with `None`.

Shapely and GIS formats use the opposite order: x is east and y is north.
"""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import numpy as np

PositionNE: TypeAlias = complex  # metres from the origin of a `LocalFrame`
VelocityNE: TypeAlias = complex  # m/s; a wind points where the air moves to


def round_position(position: PositionNE) -> PositionNE:
    """Round each component to a millimetre."""
    return complex(round(position.real, 3), round(position.imag, 3))


def to_north_east(position: PositionNE) -> tuple[float, float]:
    """Return the components, for a stored file or a row of a numeric array."""
    return position.real, position.imag


def from_xy(x: float, y: float) -> PositionNE:
    return complex(y, x)


def to_xy(position: PositionNE) -> tuple[float, float]:
    return position.imag, position.real


def to_xy_arrays(positions: "np.ndarray") -> "tuple[np.ndarray, np.ndarray]":
    """Return x and y, each with the shape of `positions`."""
    return positions.imag, positions.real
