"""The MAVLink link to the autopilot: typed telemetry, clock synchronisation, valve commands and log readers."""
