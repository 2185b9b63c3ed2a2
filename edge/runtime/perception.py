"""The perception process. It serves only the newest request, and under load it drops grading first."""

import select
import time

from edge.config.rig import Rig
from edge.core.events import InferenceRequest
from edge.perception.pipeline import Perception
from edge.runtime.ipc import IpcChannels, WorkerName
from firmware_bridge.events import HealthReport

HEALTH_INTERVAL_S = 0.04
WATCHDOG_TIMEOUT_S = 1.0
GRADING_DEADLINE_S = 0.05  # after the request arrives; a slower classification means that the CPU is overloaded


def run_perception(rig: Rig, perception: Perception, channels: IpcChannels) -> None:
    next_health_s = 0.0
    while True:
        select.select([channels.to_perception], [], [], HEALTH_INTERVAL_S)
        requests = channels.to_perception.receive_messages()
        if requests:
            handle_requests(rig, perception, channels, requests)
        now_s = time.monotonic()
        if now_s >= next_health_s:
            next_health_s = now_s + HEALTH_INTERVAL_S
            channels.from_perception.send_message(HealthReport(now_s, "perception", True))
            channels.feed_watchdog(WorkerName.PERCEPTION, WATCHDOG_TIMEOUT_S)


def handle_requests(rig: Rig, perception: Perception, channels: IpcChannels, requests: list[InferenceRequest]) -> None:
    """Serve the newest classification request, or the newest request if none asks for classification."""
    started_s = time.monotonic()
    frames = channels.frames
    request = next((candidate for candidate in reversed(requests) if candidate.classify), requests[-1])
    frame_index = request.frame.index
    if started_s - request.frame.exposed_s > rig.spray.max_frame_age_s or not frames.has_frame(frame_index):
        return
    result = perception.classify_frame(frames.get_frame(frame_index), request) if request.classify else None
    # Hazards go first, and a result never without them, so that no nozzle opens for crop that has a hazard in it.
    hazards = perception.detect_hazards(frames.get_frame(frame_index), request)
    if not all(map(channels.from_perception.send_message, hazards)):
        return
    if result:
        if not frames.has_frame(frame_index):
            perception.reset()  # its state now includes a frame that was overwritten while it was read
            return
        channels.from_perception.send_message(result)
    has_backlog = len(requests) > 1 or bool(select.select([channels.to_perception], [], [], 0)[0])
    if request.grade and not has_backlog and time.monotonic() - started_s < GRADING_DEADLINE_S:
        grade = perception.grade_frame(frames.get_frame(frame_index), request)
        if grade and frames.has_frame(frame_index):
            channels.from_perception.send_message(grade)
