"""The ways in which a valve can be wired to the autopilot. This module imports nothing heavy."""

from enum import Enum


class ValveDriver(str, Enum):
    """The values are those of a rig's `driver` key."""

    SERVO_LEASE = "servo_lease"
    SERVO = "servo"
    RELAY = "relay"
    SPRAYER = "sprayer"
    PX4_ACTUATOR = "px4_actuator"

    def __str__(self) -> str:
        return self.value
