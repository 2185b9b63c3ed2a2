"""Helpers for tests of the camera's geometry."""

from hypothesis import strategies as st

TILT_ANGLES_RAD = st.floats(-0.3, 0.3)  # an aircraft's roll or pitch
HEADINGS_RAD = st.floats(-3.2, 3.2)


def project_point(pixel_from_ground, north_m, east_m):
    u, v, depth = pixel_from_ground @ (north_m, east_m, 1)
    return u / depth, v / depth
