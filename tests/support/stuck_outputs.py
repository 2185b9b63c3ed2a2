"""Outputs that the autopilot reports open, whatever is commanded."""

from dataclasses import replace

import shapely

from firmware_bridge.events import SectionOutputs, ValveFeedback

SHORT_FIELD = shapely.box(-20, -20, 20, 12)  # it ends 12 m north of the origin


def force_outputs_open(event):
    if isinstance(event, ValveFeedback):
        return replace(event, is_open=True)
    if isinstance(event, SectionOutputs):
        return replace(event, sections_open=(True,) * len(event.sections_open))
    return event
