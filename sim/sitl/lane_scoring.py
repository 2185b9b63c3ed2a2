"""Scoring each nozzle's output against the ground under its own swath.

A boom's master valve is open whenever any section is, so its state does not say which ground is sprayed.
"""

import math
from collections.abc import Sequence

import numpy as np

from edge.config.rig import Nozzle, Rig
from sim.world.camera import Site
from sim.world.flight_renderer import compute_ground_truth
from sim.world.scoring import SprayScore, compute_spray_score
from sim.world.vehicle import VehicleState


def get_open_spans(edges_s: Sequence[float]) -> list[list[float]]:
    """[opened, closed] pairs from alternating edge times. An output that is still open closes at infinity."""
    edges_s = [*edges_s, math.inf]
    return [[opened_s, closed_s] for opened_s, closed_s in zip(edges_s[::2], edges_s[1::2], strict=False)]


def score_nozzles(
    site: Site,
    rig: Rig,
    nozzles: Sequence[Nozzle],
    states: list[tuple[float, VehicleState]],
    spans_s: Sequence[list[list[float]]],
) -> SprayScore:
    """The single-nozzle score, pooled over `nozzles` by area. `spans_s` has the open spans of each nozzle."""
    start_s, end_s = states[0][0], states[-1][0]
    tracks, pooled_spans_s = [], []
    distance_offset = 0.0
    # The nozzles' tracks are joined end to end, with distance scaled by swath width, and scored as one track.
    for index, (nozzle, nozzle_spans_s) in enumerate(zip(nozzles, spans_s, strict=True)):
        time_offset_s = index * (end_s - start_s + 1)
        track = compute_ground_truth(site, rig.model_copy(update={"nozzles": (nozzle,), "master": None}), states)
        track[:, 0] += time_offset_s
        track[:, 1] = track[:, 1] * nozzle.swath_m + distance_offset
        distance_offset = track[-1, 1]
        tracks.append(track)
        wet_spans_s = np.reshape(nozzle_spans_s, (-1, 2)) + np.array([nozzle.open_delay_s, nozzle.close_delay_s])
        pooled_spans_s += (np.clip(wet_spans_s, start_s - 0.25, end_s + 0.25) + time_offset_s).tolist()
    no_delay = nozzles[0].model_copy(update={"open_delay_s": 0, "close_delay_s": 0})
    return compute_spray_score(np.concatenate(tracks), pooled_spans_s, no_delay)
