"""The console's demo: a simulated farm, a job and a model, and the real `fly` on the built-in autopilot."""

from contextlib import ExitStack
from pathlib import Path

import shapely

from sim.demo import DEMO_RIG
from sim.scenarios.scenario import BoomPreset, make_boom_rig
from sim.sitl.harness import SitlHarness, replace_rig_settings
from sim.sitl.server import AutopilotServer
from sim.world.autopilot.navigator import build_survey_mission
from sim.world.camera import Site

BOOM_PRESET = BoomPreset(spacing_m=0.9, height_m=5.0, position_sigma_m=0.03)
NOZZLE_COUNT = 4
SPEED_M_S = 4.0
TANK_CAPACITY_L = 10
FRAME_SIZE_PX = 640, 360
FRAME_RATE_HZ = 20
FIELD = shapely.Polygon([(1, 1), (63, 1), (63, 39), (8, 39), (1, 31)])  # metres east and north of home
LANE_EAST_M = 0, 64
FIRST_LANE_NORTH_M = 5.0
LANE_COUNT = 9
JOB_PATH = "jobs/demo"
MODEL_PATH = "models/demo.model"
RIG = replace_rig_settings(
    make_boom_rig(BOOM_PRESET, NOZZLE_COUNT, SPEED_M_S, TANK_CAPACITY_L, has_flow_meter=False),
    camera=DEMO_RIG.camera.model_dump() | {"size_px": FRAME_SIZE_PX, "fps": FRAME_RATE_HZ},
    restarts={"count": 100},
)


class DemoAircraft(ExitStack):
    """The methods act as the pilot, through a ground station that changes only a verified simulator."""

    def start_aircraft(self, directory: Path, site: Site) -> None:
        server = self.enter_context(AutopilotServer())
        self.harness = SitlHarness(RIG, site, server.station.address, server.companion.address, directory)
        self.enter_context(self.harness)
        corners_m = [
            complex(FIRST_LANE_NORTH_M + lane_index * NOZZLE_COUNT * BOOM_PRESET.spacing_m, east_m)
            for lane_index in range(LANE_COUNT)
            for east_m in (reversed(LANE_EAST_M) if lane_index % 2 else LANE_EAST_M)
        ]
        self.harness.prepare_mission(
            lambda home: build_survey_mission(home, corners_m, BOOM_PRESET.height_m), SPEED_M_S
        )
        self.harness.start_fly(["--model", directory / MODEL_PATH, "--job", directory / JOB_PATH])

    def take_off(self) -> None:
        """Fly the mission that the autopilot holds."""
        self.harness.start_mission()
        self.harness.cycle_switch()

    def land_in_place(self) -> None:
        self.harness.station.set_mode("LAND")
