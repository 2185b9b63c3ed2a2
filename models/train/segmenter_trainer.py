"""Training of a U-Net or SegNet on masked images, and inference in torch from its model file."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.bundle import ModelBundle, pack_arrays
from models.callbacks import LogCallback
from models.evaluation.mask_dataset import SegmentationSample, compute_mask_metrics, count_pixel_outcomes, to_uint8_mask
from models.fit.checkpoint_store import CheckpointStore
from models.fit.patch_sampler import PatchBatch, PatchSampler
from models.fit.segmenter_config import NETWORKS, SegmenterConfig
from models.fit.segmenter_run import SegmenterTrainingRun
from models.segmentation.segmenter import TRAINED_KIND, Segmenter, pad_to_multiple
from models.segmentation.tiling import Tiling
from models.train.checkpoint import Checkpoint
from models.train.distributed import DistributedContext
from models.train.loop import TrainingSchedule, ValidationFunction, fit_network
from models.train.muon import Muon
from models.train.serialization import load_weights, pack_weights
from models.train.tensors import autocast_bfloat16, dequantize_to_tensor, to_input_tensor
from models.train.unets import build_segmenter_network, use_opponent_colours

LEARNING_RATE = 8e-3
WEIGHT_DECAY = 0.05
VALIDATION_BATCHES = 8
FLOAT_TILE_PX = 768
# Sorted by magnitude, so that a tie selects the smallest change.
CANDIDATE_LOGIT_THRESHOLDS: list[float] = sorted(np.linspace(-2, 2, 17).tolist(), key=abs)
THRESHOLD_TILING = Tiling(side_px=512, margin_px=0, stride_px=1)
MAX_THRESHOLD_PIXELS = 20_000_000
# Training patches that the model file stores, on which export calibrates and verifies int8.
CALIBRATION_PATCH_PX = 256
CALIBRATION_PATCH_COUNT = 24


def train_segmenter_network(
    run: SegmenterTrainingRun,
    held_out: Sequence[SegmentationSample],
    context: DistributedContext,
    log: LogCallback,
    checkpoints: CheckpointStore | None = None,
) -> ModelBundle:
    """`held_out` is only scored in the history. It does not affect the model, so scores on it are unbiased."""
    config = run.config
    torch.manual_seed(config.seed)
    network = build_segmenter_network(config.architecture)

    def compute_batch_loss(wrapped_network: nn.Module, indices: np.ndarray, rng: np.random.Generator) -> Tensor:
        batch = run.patch_sampler.sample_batch(len(indices), config.patch_px, rng)
        return _compute_loss(_compute_logits(wrapped_network, batch.images, context.device), batch)

    schedule = TrainingSchedule(
        example_count=config.get_steps_per_epoch(run.pixel_count) * config.batch_size,
        epoch_count=config.get_epoch_count(run.pixel_count),
        peak_learning_rate=LEARNING_RATE,
        seed=config.seed,
        batch_size=config.batch_size,
        weight_decay=WEIGHT_DECAY,
        optimiser_class=Muon,
    )
    checkpoint = Checkpoint(checkpoints.reserve_path(run.digest), run.digest) if checkpoints else None
    validate = _make_validator(network, config, held_out, context.device) if held_out else None
    with use_opponent_colours(network):
        history = fit_network(network, compute_batch_loss, schedule, context, log, checkpoint, validate)
    trained_pixel_count = schedule.example_count * schedule.epoch_count * config.patch_px**2
    network.head.bias.data -= _tune_logit_threshold(network, run, min(MAX_THRESHOLD_PIXELS, trained_pixel_count // 8))
    info = {
        "patch_px": config.patch_px,
        "preprocessing": "BGR, (value - 128) / 64",
        "float_bytes": sum(parameter.nbytes for parameter in network.parameters()),
        "history": history,
    }
    rng = np.random.default_rng(config.seed)
    calibration = run.patch_sampler.sample_batch(CALIBRATION_PATCH_COUNT, CALIBRATION_PATCH_PX, rng)
    members = pack_arrays(check_patches=calibration.images, check_masks=to_uint8_mask(calibration.coverage > 0.5))
    return run.build_bundle(TRAINED_KIND, info, pack_weights(network) | members)


def load_segmenter_network(bundle: ModelBundle) -> nn.Module:
    network = build_segmenter_network(bundle.info["architecture"])
    load_weights(network, bundle)
    return network.eval()


def load_float_segmenter(bundle: ModelBundle) -> Segmenter:
    """Return a segmenter that runs a trained model in torch."""
    network = load_segmenter_network(bundle).to(memory_format=torch.channels_last)
    spec = NETWORKS[bundle.info["architecture"]]

    @torch.inference_mode()
    def run_network(inputs: np.ndarray) -> np.ndarray:
        return np.asarray(network(dequantize_to_tensor(inputs)))

    tiling = Tiling(FLOAT_TILE_PX, spec.receptive_radius_px, spec.stride_px)
    return Segmenter.from_network(bundle, run_network, tiling, dynamic_shape=True)


def _compute_logits(network: nn.Module, images: np.ndarray, device: torch.device) -> Tensor:
    with autocast_bfloat16(device):
        return network(to_input_tensor(images).to(device)).float()


def _compute_loss(logits: Tensor, batch: PatchBatch) -> Tensor:
    """Add the Dice loss to cross-entropy, which alone barely penalises missing a rare target."""
    truth = torch.from_numpy(batch.coverage).to(logits.device)
    probabilities = logits.sigmoid()
    dice = (2 * (probabilities * truth).sum() + 1) / (probabilities.sum() + truth.sum() + 1)
    return functional.binary_cross_entropy_with_logits(logits, truth) + 1 - dice


@torch.no_grad()
def _tune_logit_threshold(network: nn.Module, run: SegmenterTrainingRun, pixel_budget: int) -> float:
    """Return the threshold with the highest IoU on whole training images, since patches over-represent the target."""
    tiles = [
        (sample, tile.input_slice)
        for sample in run.samples
        for tile in THRESHOLD_TILING.iterate_tiles(*sample.mask.shape)
    ]
    stride_px = NETWORKS[run.config.architecture].stride_px
    outcome_counts = np.zeros((len(CANDIDATE_LOGIT_THRESHOLDS), 3))
    for index in np.random.default_rng(run.config.seed).permutation(len(tiles)):
        sample, box = tiles[index]
        mask = sample.mask[box]
        rows, columns = mask.shape
        image = pad_to_multiple(sample.image[box], stride_px)
        logits = _compute_logits(network, image[None], torch.device("cpu"))[0, :rows, :columns].numpy()
        outcome_counts += [count_pixel_outcomes(mask, logits > threshold) for threshold in CANDIDATE_LOGIT_THRESHOLDS]
        pixel_budget -= mask.size
        if pixel_budget < 0:
            break
    return CANDIDATE_LOGIT_THRESHOLDS[int(compute_mask_metrics(outcome_counts)["iou"].argmax())]


def _make_validator(
    network: nn.Module, config: SegmenterConfig, held_out: Sequence[SegmentationSample], device: torch.device
) -> ValidationFunction:
    """Validate on a few fixed batches of patches, because whole images would take as long as the training."""
    sampler = PatchSampler(held_out, is_aerial=False)
    rng = np.random.default_rng(0)
    batches = [sampler.sample_batch(config.batch_size, config.patch_px, rng) for _ in range(VALIDATION_BATCHES)]

    def validate_network() -> dict[str, float]:
        outcome_counts = np.zeros(3)
        losses = []
        with torch.no_grad():
            for batch in batches:
                logits = _compute_logits(network, batch.images, device)
                outcome_counts += count_pixel_outcomes(batch.coverage > 0.5, logits.cpu().numpy() > 0)
                losses.append(_compute_loss(logits, batch).item())
        iou = compute_mask_metrics(outcome_counts)["iou"]
        return {"held_out_loss": float(np.mean(losses)), "held_out_iou": float(iou)}

    return validate_network
