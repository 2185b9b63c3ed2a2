"""Camera, lens and geodetic models."""
