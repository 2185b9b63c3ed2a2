"""Rig calibration: each routine turns a user's files into settings, their uncertainty and a diagnostic image."""
