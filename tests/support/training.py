"""Small datasets, modified model files and an in-process command runner for the tests of trainable models."""

import json
from dataclasses import replace

import cv2
import numpy as np
from typer.testing import CliRunner

from models.bundle import open_bundle, write_bundle
from models.grading.grader import NITROGEN_LABELS
from sim.datasets.leaves import render_plant_images
from sim.datasets.maize_leaf import DIAGNOSES
from sprayline.cli import app


def invoke_cli(*arguments):
    """Run a command in this process, which may already have imported torch. Its exceptions propagate."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def invoke_cli_json(*arguments):
    return json.loads(invoke_cli(*arguments, "--json").stdout)


def list_visible_names(directory):
    """List a directory without its hidden output manifest."""
    return sorted(path.name for path in directory.iterdir() if not path.name.startswith("."))


def write_modified_model(source_path, output_directory, info=None, members=None):
    """Copy a model file, replacing the given manifest entries and members."""
    path = output_directory / "modified.model"
    with open_bundle(source_path) as bundle:
        modified = replace(bundle, info=bundle.info | (info or {}), members={**bundle.members, **(members or {})})
    write_bundle(path, modified)
    return path


def make_random_image(seed):
    """Return a smooth 96x96 BGR image."""
    low_resolution = np.random.default_rng(seed).integers(40, 200, (8, 8, 3), np.uint8)
    return cv2.resize(low_resolution, (96, 96), interpolation=cv2.INTER_CUBIC)


def write_image_dataset(directory, relative_paths, sheet=None, images=None):
    """Write `images`, or random ones, and `sheet` as groups.csv."""
    for index, relative_path in enumerate(relative_paths):
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), make_random_image(index) if images is None else images[index])
    if sheet:
        (directory / "groups.csv").write_text(sheet)
    return directory


def write_spad_dataset(directory, seed, image_count, labels=NITROGEN_LABELS, with_sheet=True):
    """Write images of mottled discs that darken with SPAD, two per plant."""
    rng = np.random.default_rng(seed)
    rows = ["file,group,spad"]
    relative_paths = []
    images = []
    for index in range(image_count):
        plant = index // 2
        label = labels[plant % len(labels)]
        spad = 15 + 15 * NITROGEN_LABELS.index(label) + rng.uniform(-4, 4)
        image = cv2.resize(rng.integers(190, 230, (6, 6, 3), np.uint8), (48, 48))
        cv2.circle(image, rng.integers(20, 28, 2).tolist(), 19, (40, 220 - 2.5 * spad, 220 - 4 * spad), -1)
        shading = cv2.resize(rng.integers(0, 40, (9, 9), np.uint8), (48, 48))
        images.append(cv2.subtract(image, shading[..., None].repeat(3, axis=2)))
        relative_paths.append(f"{label}/{index}.png")
        rows.append(f"{index}.png,plant{plant},{spad:.1f}")
    return write_image_dataset(directory, relative_paths, "\n".join(rows) if with_sheet else None, images)


def render_maize_leaves():
    """Return five simulated leaves per diagnosis, each with its true leaf and symptom masks."""
    return {
        label: [next(render_plant_images(label, (3, label_index, plant), 1)) for plant in range(5)]
        for label_index, label in enumerate(DIAGNOSES)
    }
