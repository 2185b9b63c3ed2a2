"""A Session connected to the built-in autopilot in memory, in simulated time."""

from firmware_bridge.address import Address
from firmware_bridge.framing import StreamParser
from firmware_bridge.session import Session, SessionConfig
from sim.world.autopilot.autopilot import STEP_S


class SimulatedLink:
    """Acts as the session's transport. `ground_port` is a second port of the autopilot, for the ground radio."""

    address = Address("tcp", "127.0.0.1", 0)

    def __init__(self, autopilot, valve, **options):
        self.autopilot = autopilot
        self.port = autopilot.open_port()
        self.ground_port = autopilot.open_port()
        self.session = Session(self, SessionConfig(valve, None, None, True, False, **options))
        self.now_s = 0.0
        self.uplink_delay_s = 0.0
        self._uplink_queue = []

    def read(self, now_s):
        return b"".join(self.port.drain_packets())

    def write(self, now_s, data, discard_queued=False):
        self._uplink_queue.append((now_s + self.uplink_delay_s, data))
        return True

    def run_for(self, duration_s, step_autopilot=True):
        """Return the events that the session produced."""
        events = []
        for _ in range(round(duration_s / STEP_S)):
            self.now_s += STEP_S
            if step_autopilot:
                self.autopilot.step()
            while step_autopilot and self._uplink_queue and self._uplink_queue[0][0] <= self.now_s:
                for message in StreamParser().parse_bytes(self._uplink_queue.pop(0)[1]):
                    self.autopilot.receive_packet(self.port, bytes(message.get_msgbuf()))
            events += self.session.receive_events(self.now_s)
            self.session.send_periodic_messages(self.now_s)
        return events

    def get_problems(self):
        return self.session.get_problems(self.now_s)
