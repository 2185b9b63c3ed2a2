"""Tools that run on a laptop: learning, calibration, job planning, surveys and reports."""
