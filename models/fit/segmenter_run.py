"""The inputs of one segmenter's training, and the parts of its model file that every architecture shares."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from models.bundle import ModelBundle, pack_arrays
from models.errors import ModelError
from models.evaluation.fingerprints import pack_fingerprints
from models.evaluation.mask_dataset import SegmentationSample
from models.fit.patch_sampler import PatchSampler
from models.fit.pixel_classifiers import fit_colour_table
from models.fit.segmenter_config import SegmenterConfig
from models.grading.ood_detector import DESCRIPTOR_INPUT_PX, extract_descriptor, fit_ood_detector
from models.segmentation.colour_table import COLOUR_TABLE_ARRAY
from models.segmentation.segmenter import KIND

MAX_OOD_PATCHES = 2000
RUN_DIGEST_KEY = "lesson"  # stored name in the manifest


@dataclass(frozen=True)
class SegmenterTrainingRun:
    config: SegmenterConfig
    samples: Sequence[SegmentationSample]
    metadata: dict[str, Any]  # manifest entries: `target`, `trained_on`, and optionally `gsd_m` and `crop`

    def __post_init__(self) -> None:
        has_target = any(sample.mask.any() for sample in self.samples)
        has_background = not all(sample.mask.all() for sample in self.samples)
        if not (has_target and has_background):
            raise ModelError(
                f"The training masks must contain both the value {self.metadata['target']} and other values. "
                "Add images, or hold fewer out."
            )

    @property
    def pixel_count(self) -> int:
        return sum(sample.mask.size for sample in self.samples)

    @cached_property
    def digest(self) -> str:
        """A hash that is equal for runs that give the same model. Model files store it, so its input is fixed."""
        config = self.config
        settings = () if config.is_pixel_classifier else (config.patch_px, config.get_epoch_count(self.pixel_count))
        digest = hashlib.sha256(repr((config.architecture, config.seed, settings, self.metadata)).encode())
        for sample in self.samples:
            digest.update(sample.image.tobytes() + sample.mask.tobytes())
        return digest.hexdigest()

    @cached_property
    def patch_sampler(self) -> PatchSampler:
        return PatchSampler(self.samples, is_aerial="gsd_m" in self.metadata)

    def build_bundle(self, kind: str, info: dict[str, Any], members: dict[str, bytes]) -> ModelBundle:
        """Add the provenance, an OOD detector and the training images' fingerprints to a model's own contents."""
        provenance = {
            "architecture": self.config.architecture,
            RUN_DIGEST_KEY: self.digest,
            "trained_on": self.metadata["trained_on"] | {"images": len(self.samples), "seed": self.config.seed},
        }
        rng = np.random.default_rng(self.config.seed)
        patch_count = min(MAX_OOD_PATCHES, 10 + self.pixel_count // 1000)
        patches = self.patch_sampler.sample_batch(patch_count, DESCRIPTOR_INPUT_PX, rng).images
        descriptors = np.stack([extract_descriptor(patch) for patch in patches])
        ood_detector = fit_ood_detector(descriptors, np.arange(patch_count), rng)
        fingerprints = pack_fingerprints(sample.image for sample in self.samples)
        return ModelBundle(kind, self.metadata | provenance | info, members | ood_detector.to_members() | fingerprints)

    def fit_pixel_classifier(self) -> ModelBundle:
        """Return a model that is ready to use, with no export."""
        table = fit_colour_table(self.config.architecture, self.samples, self.config.seed)
        return self.build_bundle(KIND, {}, pack_arrays(**{COLOUR_TABLE_ARRAY: table}))
