"""Spray jobs on the ground: preparation, mission planning, retraction and the application record."""
