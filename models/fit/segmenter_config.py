"""The segmenter architectures and their training settings."""

import math
from dataclasses import dataclass

from models.errors import ModelError

# The rapeseed paper's range of patch sizes.
MIN_PATCH_PX = 64
MAX_PATCH_PX = 512
PATCH_MULTIPLE_PX = 32
PIXELS_PER_BATCH = 16 * 64 * 64
MIN_BATCH_SIZE = 4
DEFAULT_TOTAL_STEPS = 5000
MIN_STEPS_PER_EPOCH = 10
MAX_STEPS_PER_EPOCH = 100
MAX_EPOCHS = 200


@dataclass(frozen=True)
class SegmenterArchitecture:
    stride_px: int  # the total pooling stride: the input's sides must be multiples of it
    receptive_radius_px: int  # no input pixel further away affects an output; a multiple of the stride
    int8_tile_px: int | None  # the default input side after export; None because int8 backends cannot unpool


NETWORKS = {
    "unet": SegmenterArchitecture(stride_px=16, receptive_radius_px=112, int8_tile_px=512),
    "unet-light": SegmenterArchitecture(stride_px=8, receptive_radius_px=48, int8_tile_px=256),
    "segnet": SegmenterArchitecture(stride_px=32, receptive_radius_px=224, int8_tile_px=None),
}
PIXEL_CLASSIFIERS = ("hseg", "pixel-forest", "pixel-svm")


@dataclass(frozen=True)
class SegmenterConfig:
    architecture: str = "unet"
    patch_px: int = MIN_PATCH_PX
    epochs: int | None = None  # None selects about DEFAULT_TOTAL_STEPS steps
    seed: int = 0

    def __post_init__(self) -> None:
        if self.patch_px % PATCH_MULTIPLE_PX or not MIN_PATCH_PX <= self.patch_px <= MAX_PATCH_PX:
            raise ModelError(
                f"The patch size is {self.patch_px} px. "
                f"Pass a multiple of {PATCH_MULTIPLE_PX} from {MIN_PATCH_PX} to {MAX_PATCH_PX}."
            )

    @property
    def is_pixel_classifier(self) -> bool:
        return self.architecture in PIXEL_CLASSIFIERS

    @property
    def batch_size(self) -> int:
        return max(PIXELS_PER_BATCH // self.patch_px**2, MIN_BATCH_SIZE)

    def get_steps_per_epoch(self, pixel_count: int) -> int:
        return min(max(pixel_count // PIXELS_PER_BATCH, MIN_STEPS_PER_EPOCH), MAX_STEPS_PER_EPOCH)

    def get_epoch_count(self, pixel_count: int) -> int:
        default_count = math.ceil(DEFAULT_TOTAL_STEPS / self.get_steps_per_epoch(pixel_count))
        return self.epochs or min(default_count, MAX_EPOCHS)
