"""A switch on the pilot's transmitter. Pulses that the receiver outputs by itself in a failsafe do not operate it."""

import math

from firmware_bridge.events import RcChannels

SWITCH_ON_PWM = range(1700, 2201)
SWITCH_OFF_PWM = range(925, 1301)
FAILSAFE_PWM = range(1, SWITCH_OFF_PWM.start)  # below the travel of a stick or switch
THROTTLE_CHANNEL = 3
FAILSAFE_REPORT_DELAY_S = 2.0  # the autopilot reports a failsafe up to this long after the receiver's first pulse


def _get_channel_pwm(radio: RcChannels, channel: int | None) -> int:
    return radio.pwm[channel - 1] if channel and channel <= len(radio.pwm) else 0


class PilotSwitch:
    """`is_on` and `is_off` are both false in the middle position, and while the position is unknown."""

    def __init__(self, channel: int | None) -> None:
        self._channel = channel
        self.is_on = self.is_off = False
        self.was_off = False
        self._off_s = self.failsafe_s = -math.inf

    def handle_channels(self, radio: RcChannels, in_failsafe: bool) -> None:
        pwm = _get_channel_pwm(radio, self._channel)
        if not radio.pwm or pwm in FAILSAFE_PWM or _get_channel_pwm(radio, THROTTLE_CHANNEL) in FAILSAFE_PWM:
            self.is_on = False
            self.handle_failsafe(radio.at_s)
            return
        self.is_on = pwm in SWITCH_ON_PWM
        self.is_off = pwm in SWITCH_OFF_PWM and not in_failsafe
        if self.is_off:
            self.was_off = True
            self._off_s = radio.at_s

    def handle_failsafe(self, at_s: float) -> None:
        """Revoke a recent off position, which may have been the receiver's preset."""
        self.is_off = False
        self.failsafe_s = at_s
        if at_s - self._off_s <= FAILSAFE_REPORT_DELAY_S:
            self.was_off = False

    def consume_cycle(self) -> bool:
        """Return True once for each transition from off to on."""
        if not (self.is_on and self.was_off):
            return False
        self.was_off = False
        return True
