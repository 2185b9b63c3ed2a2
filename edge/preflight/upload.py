"""Sending a mission and its fence to a disarmed autopilot."""

from collections.abc import Callable, Sequence

from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.preflight.autopilot import diagnose_missing_heartbeat
from edge.preflight.ground_session import GroundSession
from edge.runtime.link import acquire_link_lock, create_session
from firmware_bridge.driver import ValveDriver
from firmware_bridge.errors import LinkError
from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand
from firmware_bridge.mission_upload import MissionUploader
from firmware_bridge.parameter_check import check_mission_item

HEARTBEAT_TIMEOUT_S = 3.0


def upload_mission(
    rig: Rig,
    items: Sequence[MissionCommand],
    fence_items: Sequence[MissionCommand] = (),
    report_progress: Callable[[int, int], None] = lambda completed, total: None,
) -> None:
    """Replace the autopilot's mission with `items`, whose first is home, and read it back.

    The fence is replaced only if `fence_items` is not empty. It is sent first, so its failure leaves the old mission.
    """
    if rig.valve.driver == ValveDriver.PX4_ACTUATOR:
        raise InputError("Missions are planned for ArduCopter, but the rig's driver is px4_actuator.")
    for seq, item in enumerate(items):
        if problem := check_mission_item(rig.valve, seq, item):
            raise InputError(f"In the mission, {problem.description}. {problem.hint}")
    session = create_session(rig, dry_run=True)
    with acquire_link_lock(session):
        try:
            ground_session = GroundSession(rig, session)
            ground_session.run_link(HEARTBEAT_TIMEOUT_S, lambda: session.heartbeat is not None)
            if session.heartbeat is None:
                raise InputError(diagnose_missing_heartbeat(session))
            if not session.is_disarmed:
                raise InputError("The aircraft is armed, so the mission was not sent. Disarm it.")
            session.allow_upload()
            if fence_items:
                uploader = MissionUploader(session, mavlink.MAV_MISSION_TYPE_FENCE, report_progress)
                uploader.upload_items(fence_items)
                uploader.verify_items(fence_items, first_seq=0)
            uploader = MissionUploader(session, mavlink.MAV_MISSION_TYPE_MISSION, report_progress)
            uploader.upload_items(items)
            uploader.verify_items(items, first_seq=1)  # the autopilot substitutes its own home
        except LinkError as error:
            raise InputError(str(error)) from error
        finally:
            session.transport.close()
