"""Flight modes and mission execution. Takeoff, return and landing items run without leaving AUTO.

Horizontal positions are complex numbers: north + east * 1j, in metres from home.
"""

from collections.abc import Callable, Iterable

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import PositionNE
from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand
from sim.world.vehicle import Vehicle

WAYPOINT = mavlink.MAV_CMD_NAV_WAYPOINT
TAKEOFF = mavlink.MAV_CMD_NAV_TAKEOFF
RETURN = mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH
LAND = mavlink.MAV_CMD_NAV_LAND
NAVIGATION_ITEM_NAMES = {WAYPOINT: "WP", TAKEOFF: "Takeoff", RETURN: "RTL", LAND: "Land"}
COMMANDS_BY_MODE = {"RTL": RETURN, "LAND": LAND}
ACCEPTANCE_RADIUS_M = 0.5
STOPPING_TIME_S = 1
LANDING_TARGET_HEIGHT_M = -1  # below the ground, so that the descent does not slow to a stop above it


def build_survey_mission(home: LocalFrame, corners_m: Iterable[PositionNE], height_m: float) -> list[MissionCommand]:
    """Return home, a takeoff, a waypoint at each corner, and a return to launch."""
    waypoints = [MissionCommand(WAYPOINT, *home.to_lat_lon_deg(corner), height_m) for corner in corners_m]
    return [
        MissionCommand(WAYPOINT, home.lat_deg, home.lon_deg),
        MissionCommand(TAKEOFF, height_m=height_m),
        *waypoints,
        MissionCommand(RETURN),
    ]


class Navigator:
    def __init__(
        self,
        vehicle: Vehicle,
        home: LocalFrame,
        send_text: Callable[[str], None],
        execute_do_item: Callable[[MissionCommand], None],
    ) -> None:
        self.vehicle = vehicle
        self.home = home
        self._send_text = send_text
        self._execute_do_item = execute_do_item
        self.mission: list[MissionCommand] = []
        self.seq = 0
        self.mode = "STABILIZE"
        self.armed = False
        self.mission_speed_m_s: float | None = None  # from DO_CHANGE_SPEED; each change of mode clears it
        self._start_leg(WAYPOINT, target_m=0j, height_m=0)

    @property
    def landed_state(self) -> int:
        """The MAV_LANDED_STATE."""
        if self.vehicle.state.height_m <= 0:
            return int(mavlink.MAV_LANDED_STATE_ON_GROUND)
        states = {TAKEOFF: mavlink.MAV_LANDED_STATE_TAKEOFF, LAND: mavlink.MAV_LANDED_STATE_LANDING}
        return int(states.get(self._command, mavlink.MAV_LANDED_STATE_IN_AIR))

    def set_mode(self, mode: str) -> None:
        """AUTO resumes the mission. Any mode other than AUTO, RTL and LAND stops the vehicle and holds position."""
        self.mode = mode
        self.mission_speed_m_s = None
        if mode == "AUTO":
            self.start_item(max(self.seq, 1))
            return
        stopping_time_s = 0 if mode == "LAND" else STOPPING_TIME_S
        stop_position_m = self.vehicle.position_ne_m + self.vehicle.velocity_ne_m_s * stopping_time_s
        self._start_leg(COMMANDS_BY_MODE.get(mode, WAYPOINT), stop_position_m, self.vehicle.state.height_m)

    def start_item(self, seq: int) -> None:
        """Execute the DO items from `seq` onwards, then start the next navigation item."""
        while seq < len(self.mission) and self.mission[seq].command not in NAVIGATION_ITEM_NAMES:
            self._execute_do_item(self.mission[seq])
            seq += 1
        if seq >= len(self.mission):
            return
        self.seq = seq
        if self.mode != "AUTO":
            return
        item = self.mission[seq]
        self._send_text(f"Mission: {seq} {NAVIGATION_ITEM_NAMES[item.command]}")
        target_m = self.home.to_position(item.lat_deg, item.lon_deg) if item.lat_deg else self.vehicle.position_ne_m
        self._start_leg(item.command, target_m, item.height_m or self.vehicle.state.height_m)
        self._hold_duration_s = item.params[0] if item.command == WAYPOINT else 0

    def _start_leg(self, command: int, target_m: PositionNE, height_m: float) -> None:
        self._command = command
        self._origin_m = self.vehicle.position_ne_m
        self._target_m = 0j if command == RETURN else target_m
        self._target_height_m = LANDING_TARGET_HEIGHT_M if command == LAND else height_m
        self._hold_duration_s = 0.0
        self._hold_elapsed_s = 0.0

    def advance_time(self, speed_m_s: float, step_s: float) -> None:
        if not self.armed:
            return
        self.vehicle.advance_along_leg(self._origin_m, self._target_m, self._target_height_m, speed_m_s, step_s)
        height_m = self.vehicle.state.height_m
        if self._command == LAND and height_m <= 0:
            self.vehicle.stop_on_ground()
            self.armed = False
            self.seq = 0
            return
        horizontal_error_m = abs(self._target_m - self.vehicle.position_ne_m)
        if horizontal_error_m < ACCEPTANCE_RADIUS_M and abs(self._target_height_m - height_m) < ACCEPTANCE_RADIUS_M:
            self._handle_arrival(step_s)

    def _handle_arrival(self, step_s: float) -> None:
        if self._command == RETURN:
            self._start_leg(LAND, target_m=0j, height_m=0)
        elif self._hold_elapsed_s < self._hold_duration_s:
            self._hold_elapsed_s += step_s
        elif self.mode == "AUTO":
            previous_target_m = self._target_m
            self.start_item(self.seq + 1)
            self._origin_m = previous_target_m  # a leg starts at the previous waypoint, not at the vehicle
