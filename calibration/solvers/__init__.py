"""Least-squares solvers for lens, mount, time offset, nozzle and colour calibration."""
