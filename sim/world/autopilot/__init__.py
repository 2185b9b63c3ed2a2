"""The built-in autopilot: a model of the parts of ArduCopter that a sprayer uses, with a real MAVLink interface."""
