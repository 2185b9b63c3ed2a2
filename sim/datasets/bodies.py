"""Random people, animals and vehicles seen from above. Each is a list of capsules with lengths in metres."""

import cmath
import math
from typing import NamedTuple

import numpy as np

# BGR
CLOTHING_COLOURS = np.array(
    [
        (16, 14, 15),  # black
        (30, 26, 26),
        (50, 30, 20),  # navy
        (235, 230, 225),  # white
        (190, 180, 170),  # grey
        (115, 108, 100),
        (130, 95, 55),  # denim
        (200, 165, 125),
        (130, 160, 175),  # khaki
        (38, 56, 90),  # brown
    ]
)
SKIN_COLOURS = np.array([(150, 175, 225), (105, 135, 185), (55, 75, 115)])
HAIR_COLOURS = np.array([(14, 14, 16), (25, 38, 60), (90, 140, 175), (170, 170, 172)])
STRAW_COLOUR = np.array([165, 200, 218])
FUR_COLOURS = np.array([(20, 20, 22), (220, 228, 232), (40, 68, 120), (95, 145, 190), (120, 120, 125)])
GLASS_COLOUR = np.array([50, 40, 32])


class Capsule(NamedTuple):
    """A line with a radius. The real axis points to the body's front."""

    start_m: complex
    end_m: complex
    radius_m: float
    start_height_m: float
    end_height_m: float
    colour: np.ndarray


def sample_clothing_colour(rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.3:
        return 255 * rng.random(3) ** 1.5
    return _sample_colour(CLOTHING_COLOURS, rng)


def sample_body(rng: np.random.Generator) -> list[Capsule]:
    kind = rng.random()
    if kind < 0.62:
        return _sample_person(rng)
    if kind < 0.72:
        return _sample_animal(rng)
    return _sample_vehicle(rng) if kind < 0.8 else _sample_bundle(rng)


def _sample_colour(palette: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.asarray(palette[rng.integers(len(palette))] * rng.lognormal(0, 0.12) * rng.lognormal(0, 0.05, 3))


def _sample_offset_m(deviation_m: float, rng: np.random.Generator) -> complex:
    return complex(*rng.normal(0, deviation_m, 2))


def _sample_person(rng: np.random.Generator) -> list[Capsule]:
    """The person stands, walks, bends or crouches, and may wear a hat or carry something."""
    shirt = sample_clothing_colour(rng)
    trousers = sample_clothing_colour(rng)
    skin = _sample_colour(SKIN_COLOURS, rng)
    forearm = skin if rng.random() < 0.35 else shirt
    hip_height_m = rng.uniform(0.4, 0.95)
    spine_m = cmath.rect(0.55, abs(rng.normal(0, 0.6)))  # up, and forward
    neck_m = complex(spine_m.imag)
    neck_height_m = hip_height_m + max(spine_m.real, 0.05)
    half_width_m = rng.uniform(0.12, 0.2)
    capsules = [Capsule(0j, neck_m, rng.uniform(0.14, 0.2), hip_height_m, neck_height_m - 0.1, shirt)]
    for side in 1j, -1j:
        foot_m = 0.12 * side + complex(rng.normal(0.1, 0.2), rng.normal(0, 0.06))
        shoulder_m = neck_m + side * half_width_m
        elbow_m = shoulder_m + 0.07 * side + 0.05 + _sample_offset_m(0.09, rng)
        hand_m = elbow_m + 0.13 - 0.05 * side + _sample_offset_m(0.1, rng)
        capsules += [
            Capsule(foot_m, foot_m + 0.14, 0.05, 0, 0, sample_clothing_colour(rng)),
            Capsule(foot_m, 0.1 * side, rng.uniform(0.07, 0.1), 0.05, hip_height_m, trousers),
            Capsule(elbow_m, hand_m, 0.05, neck_height_m - 0.3, neck_height_m - 0.35, forearm),
            Capsule(shoulder_m, elbow_m, 0.065, neck_height_m - 0.05, neck_height_m - 0.3, shirt),
            Capsule(neck_m, shoulder_m, rng.uniform(0.09, 0.13), neck_height_m, neck_height_m - 0.03, shirt),
        ]
    for _ in range(rng.integers(3)):  # a collar, a vest, a bag or a tool
        start_m = neck_m + _sample_offset_m(0.11, rng)
        end_m = start_m + _sample_offset_m(0.12, rng)
        height_m = neck_height_m + rng.uniform(-0.2, 0.05)
        capsules.append(
            Capsule(start_m, end_m, rng.uniform(0.02, 0.14), height_m, height_m, sample_clothing_colour(rng))
        )
    head_m = neck_m * 1.25 + 0.03
    head_height_m = neck_height_m + 0.2
    head_colour = _sample_colour(HAIR_COLOURS, rng) if rng.random() < 0.5 else sample_clothing_colour(rng)
    capsules.append(Capsule(head_m, head_m + 0.04, 0.075, head_height_m - 0.1, head_height_m - 0.1, skin))
    if rng.random() < 0.25:
        head_colour = _sample_colour(STRAW_COLOUR[None], rng) if rng.random() < 0.5 else head_colour
        capsules.append(Capsule(head_m, head_m, rng.uniform(0.15, 0.25), head_height_m, head_height_m, head_colour))
    top_m = head_height_m + 0.05
    return [*capsules, Capsule(head_m, head_m + rng.uniform(0, 0.07), 0.09, top_m, top_m, head_colour)]


def _sample_animal(rng: np.random.Generator) -> list[Capsule]:
    fur = _sample_colour(FUR_COLOURS, rng)
    markings = fur if rng.random() < 0.5 else _sample_colour(FUR_COLOURS, rng)
    length_m = rng.uniform(0.35, 0.7)
    radius_m = length_m * rng.uniform(0.2, 0.33)
    neck_m = cmath.rect(length_m * 0.45, rng.normal(0, 0.5))
    capsules = [
        Capsule(0j, complex(length_m), radius_m, 0.5, 0.5, fur),
        Capsule(0j, -0.25 + _sample_offset_m(0.08, rng), 0.025, 0.45, 0.4, fur),
        Capsule(complex(length_m), length_m + neck_m, radius_m * 0.55, 0.55, 0.65, markings),
    ]
    for _ in range(rng.integers(4)):
        patch_m = complex(rng.uniform(0, length_m), rng.uniform(-0.4, 0.4) * radius_m)
        capsules.append(Capsule(patch_m, patch_m, radius_m * rng.uniform(0.3, 0.7), 0.52, 0.52, markings))
    return capsules


def _sample_vehicle(rng: np.random.Generator) -> list[Capsule]:
    """It is scaled to about a metre, because a large object is examined at a lower resolution."""
    paint = sample_clothing_colour(rng)
    roof = paint if rng.random() < 0.6 else sample_clothing_colour(rng)
    half_width_m = rng.uniform(0.12, 0.2)
    cab_start_m = rng.uniform(0.1, 0.4)
    cab_end_m = cab_start_m + rng.uniform(0.15, 0.3)
    wheel_side_m = half_width_m + rng.uniform(0, 0.1)
    capsules = [
        Capsule(complex(along_m, side_m), complex(along_m + 0.14, side_m), 0.05, 0, 0, CLOTHING_COLOURS[1])
        for along_m in (0.05, 0.65)
        for side_m in (wheel_side_m, -wheel_side_m)
    ]
    for side_m in np.linspace(-1j, 1j, 5) * half_width_m:
        capsules += [
            Capsule(side_m, 0.9 + side_m, 0.06, 0.1, 0.1, paint),
            Capsule(cab_start_m - 0.07 + side_m * 0.8, cab_end_m + 0.1 + side_m * 0.8, 0.05, 0.15, 0.15, GLASS_COLOUR),
            Capsule(cab_start_m + side_m * 0.7, cab_end_m + side_m * 0.7, 0.05, 0.2, 0.2, roof),
        ]
    return capsules


def _sample_bundle(rng: np.random.Generator) -> list[Capsule]:
    """Parts in clothing colours with no anatomy, for the poses and objects that the other kinds lack."""
    colours = [sample_clothing_colour(rng) for _ in range(rng.integers(2, 5))]
    capsules = []
    for index in range(rng.integers(4, 10)):
        start_m = _sample_offset_m(0.11, rng)
        end_m = start_m + cmath.rect(rng.uniform(0, 0.35), rng.uniform(0, math.tau))
        radius_m = rng.uniform(0.1, 0.22) * 0.87**index
        capsules.append(Capsule(start_m, end_m, radius_m, index * 0.05, index * 0.05, colours[index % len(colours)]))
    return capsules
