"""The simulated farm, vehicle, camera and autopilot."""
