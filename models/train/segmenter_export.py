"""Export of a trained U-Net for flight: both int8 networks, their measured scores and a test vector."""

from collections.abc import Sequence

import numpy as np

from models.bundle import ModelBundle, pack_arrays
from models.callbacks import LogCallback
from models.errors import ModelError
from models.evaluation.mask_dataset import SegmentationSample, score_segmenter
from models.fit.segmenter_config import NETWORKS
from models.grading.grader import NETWORK_MEMBERS
from models.grading.ood_detector import DESCRIPTOR_INPUT_PX
from models.segmentation.segmenter import KIND, MAX_TILE_PX, apply_sigmoid, open_segmenter
from models.segmentation.tiling import Tiling
from models.train.conversion import NetworkConverter, copy_retained_members
from models.train.segmenter_trainer import load_float_segmenter, load_segmenter_network

MAX_IOU_LOSS = 0.02
MIN_CORE_PX = 32


def export_segmenter(
    trained: ModelBundle, held_out: Sequence[SegmentationSample], tile_px: int | None, log: LogCallback
) -> ModelBundle:
    """Convert and verify a segmenter. If `held_out` is empty, it is scored on training patches and marked so."""
    tiling = select_tiling(trained, tile_px)
    training_patches = list(
        map(SegmentationSample, trained.read_array("check_patches"), trained.read_array("check_masks"))
    )
    samples = held_out or training_patches
    test_patch = _select_test_patch(training_patches)
    ious = {"float": score_segmenter(load_float_segmenter(trained), samples)["iou"]}
    members = copy_retained_members(trained) | pack_arrays(test_patch=test_patch)
    for backend, member in NETWORK_MEMBERS.items():
        log(f"Converting to int8 for {backend}")
        quantized = quantize_segmenter(trained, backend, tiling)
        segmenter = open_segmenter(quantized, backend)
        ious[backend] = score_segmenter(segmenter, samples)["iou"]
        if not ious[backend] >= ious["float"] - MAX_IOU_LOSS:
            raise ModelError(
                f"Int8 on {backend} degrades this model: IoU falls from {ious['float']:.3f} to {ious[backend]:.3f}. "
                "Train for more epochs, or with another --seed."
            )
        test_probabilities = apply_sigmoid(segmenter.compute_logits(test_patch)).astype(np.float16)
        members[member] = quantized.members[member]
        members |= pack_arrays(**{f"test_probabilities_{backend}": test_probabilities})
    scores = {"iou": ious, "on": "held-out pictures" if held_out else "training patches", "images": len(samples)}
    info = {key: value for key, value in quantized.info.items() if key != "history"}
    return ModelBundle(KIND, info | {"scores": scores}, members)


def select_tiling(trained: ModelBundle, tile_px: int | None = None) -> Tiling:
    """Return the exported network's tiling. `tile_px` defaults to the architecture's."""
    name = trained.info["architecture"]
    spec = NETWORKS[name]
    if spec.int8_tile_px is None:
        raise ModelError(f"The int8 backends cannot run {name}. Pass it to `predict` unexported, or train unet-light.")
    tile_px = tile_px or spec.int8_tile_px
    min_tile_px = 2 * spec.receptive_radius_px + MIN_CORE_PX
    if tile_px % spec.stride_px or not min_tile_px <= tile_px <= MAX_TILE_PX:
        raise ModelError(
            f"--size is {tile_px}. {name} needs a multiple of {spec.stride_px} from {min_tile_px} to {MAX_TILE_PX} px."
        )
    return Tiling(tile_px, spec.receptive_radius_px, spec.stride_px)


def quantize_segmenter(trained: ModelBundle, backend: str, tiling: Tiling) -> ModelBundle:
    """Return a bundle with only the int8 network for `backend`, and no test vector."""
    patches = trained.read_array("check_patches")
    side_px = tiling.side_px
    padding = (0, max(side_px - patches.shape[1], 0))
    tiles = np.pad(patches, ((0, 0), padding, padding, (0, 0)), "symmetric")[:, :side_px, :side_px]
    content = NetworkConverter(load_segmenter_network(trained), tiles).convert_network(backend)
    return ModelBundle(KIND, trained.info | {"tiling": tiling.to_dict()}, {NETWORK_MEMBERS[backend]: content})


def _select_test_patch(samples: Sequence[SegmentationSample]) -> np.ndarray:
    """Return the crop whose target fraction is closest to 0.5, which a network with constant output cannot match."""
    tiling = Tiling(DESCRIPTOR_INPUT_PX, margin_px=0, stride_px=1)
    crops = [
        SegmentationSample(sample.image[tile.input_slice], sample.mask[tile.input_slice])
        for sample in samples
        for tile in tiling.iterate_tiles(*sample.mask.shape)
    ]
    return min(crops, key=lambda crop: abs(crop.mask.mean() - 128)).image
