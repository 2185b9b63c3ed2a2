"""Train a nitrogen grader on simulated farms. The model in sim/assets was built this way."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from models.bundle import ModelBundle
from models.evaluation.image_dataset import LabelledImages
from models.fit.grader_config import GraderConfig, TrainingDevice
from models.grading.grader import NITROGEN_LABELS
from sim.datasets.crop_patches import PatchCameraModel, extract_source_images
from sim.world.textures import GSD_M

FIRST_FARM_SEED = 100  # the demo and the tests use lower seeds
FOOTPRINT_M = 2.0


@dataclass(frozen=True)
class FarmSampling:
    training_farm_count: int
    held_out_farm_count: int
    patches_per_level: int  # on each farm


def train_simulated_grader(sampling: FarmSampling, config: GraderConfig, log: Callable[[str], None]) -> ModelBundle:
    """Generate the farms, and return the trained and exported grader."""
    from models.train.baseline import use_single_thread
    from models.train.distributed import init_distributed
    from models.train.grader_export import export_grader
    from models.train.grader_run import GraderTrainingRun, TrainingEnvironment
    from models.train.grader_trainer import train_grader

    # Whole farms are held out, so that no plot, tint or sun angle is on both sides of the split.
    held_out_seeds = range(FIRST_FARM_SEED, FIRST_FARM_SEED + sampling.held_out_farm_count)
    training_seeds = range(held_out_seeds.stop, held_out_seeds.stop + sampling.training_farm_count)
    log(f"Extracting patches from {len(held_out_seeds) + len(training_seeds)} farms")
    camera = PatchCameraModel(config.size_px, FOOTPRINT_M)
    rng = np.random.default_rng(config.seed)
    held_out_images = _generate_samples(held_out_seeds, sampling.patches_per_level, camera, rng)
    training_images = _generate_samples(training_seeds, sampling.patches_per_level, camera, rng)
    # Floating-point sums, and so the weights, depend on the number of threads.
    with use_single_thread(), init_distributed(TrainingDevice.AUTO) as context:
        environment = TrainingEnvironment(context, log, augment=camera)
        trained_grader = train_grader(GraderTrainingRun(environment, training_images, "Training"), config)
        return export_grader(trained_grader, held_out_images, log)


def _generate_samples(
    farm_seeds: range, patches_per_level: int, camera: PatchCameraModel, rng: np.random.Generator
) -> LabelledImages:
    source_images, classes = extract_source_images(farm_seeds, patches_per_level, FOOTPRINT_M)
    trained_on = {"source": "simulator", "farm_seeds": [farm_seeds[0], farm_seeds[-1]]}
    return LabelledImages(
        labels=NITROGEN_LABELS,
        patches=np.stack([camera(image, rng) for image in source_images]),
        source_images=source_images,
        classes=classes,
        groups=np.repeat(farm_seeds, len(classes) // len(farm_seeds)),
        measurements=np.full(len(classes), np.nan),
        metadata={"footprint_m": FOOTPRINT_M, "gsd_m": GSD_M, "crop": "simulated maize", "trained_on": trained_on},
    )
