"""Training of grader networks on one set of images, including ensemble weights and distillation."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from models.callbacks import LogCallback
from models.errors import ModelError
from models.evaluation.fingerprints import compute_fingerprints
from models.evaluation.history import TrainingHistory
from models.evaluation.image_dataset import LabelledImages
from models.fit.augmentation import Augmentation, AugmentFunction
from models.fit.checkpoint_store import CheckpointStore
from models.fit.grader_config import COTTON_WEIGHTS, CombineMethod, GraderConfig, TrainingRecipe
from models.grading.enhancement import enhance_contrast
from models.grading.ensemble import fit_member_weights
from models.train.checkpoint import Checkpoint
from models.train.distributed import DistributedContext
from models.train.last_layer import solve_last_layer
from models.train.loop import TrainingSchedule, fit_network
from models.train.losses import (
    ClassificationObjective,
    RegressionObjective,
    TrainingObjective,
    compute_focal_loss,
    select_objective,
)
from models.train.networks import GraderNetwork, build_body
from models.train.tensors import autocast_bfloat16, to_input_tensor

DISTILLATION_PROBABILITY = 0.25  # per batch, because a teacher is many times slower than its student
WEIGHT_FITTING_GROUP_STRIDE = 5  # one group in this many is held out to fit an ensemble's weights
INFERENCE_BATCH_SIZE = 64
COTTON_BATCH_SIZE = 16
COTTON_MOMENTUM = 0.9
COTTON_WEIGHT_DECAY = 1e-4


@dataclass(frozen=True)
class TrainingEnvironment:
    context: DistributedContext
    log: LogCallback
    checkpoints: CheckpointStore | None = None
    augment: AugmentFunction | None = None  # replaces the default Augmentation


class TrainedNetwork(NamedTuple):
    network: GraderNetwork
    history: TrainingHistory


@dataclass(frozen=True)
class GraderTrainingRun:
    """Caches its networks, so that each is trained once however many ensembles and students use it."""

    environment: TrainingEnvironment
    samples: LabelledImages
    stage_name: str  # the prefix of its log messages
    held_out: LabelledImages | None = None  # only scored in the history, so scores on it are unbiased
    network_cache: dict[GraderConfig, TrainedNetwork] = field(default_factory=dict)
    weight_cache: dict[GraderConfig, tuple[float, ...]] = field(default_factory=dict)
    member_cache: dict[tuple[int, int, bool], dict[str, bytes]] = field(default_factory=dict)  # by size, seed, enhance

    def get_objective(self, config: GraderConfig) -> TrainingObjective:
        if config.recipe == TrainingRecipe.PAPER:
            return ClassificationObjective(self.samples, is_balanced=False, label_smoothing=0)
        return select_objective(self.samples)

    def get_trained_network(self, config: GraderConfig) -> TrainedNetwork:
        if config not in self.network_cache:
            self.network_cache[config] = self._train_network(config)
        return self.network_cache[config]

    def get_member_weights(self, config: GraderConfig) -> tuple[float, ...]:
        member_count = len(config.member_configs)
        if member_count == 1 or config.combine in (CombineMethod.MEAN, CombineMethod.VOTE):
            return (1 / member_count,) * member_count
        if config.combine == CombineMethod.WEIGHTED:
            return COTTON_WEIGHTS
        if config not in self.weight_cache:
            self.weight_cache[config] = self._fit_member_weights(config)
        return self.weight_cache[config]

    def augment_samples(self, config: GraderConfig, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        is_aerial = "footprint_m" in self.samples.metadata
        augment = self.environment.augment or Augmentation.for_dataset(config.size_px, is_aerial)
        return np.stack([augment(self.samples.source_images[index], rng) for index in indices])

    def _train_network(self, config: GraderConfig) -> TrainedNetwork:
        samples = self.samples
        objective = self.get_objective(config)
        spec = config.architecture_spec
        device = self.environment.context.device
        is_regression = isinstance(objective, RegressionObjective)
        predict_soft_targets = self._train_teacher(config.teacher_config) if config.teacher_config else None
        torch.manual_seed(config.seed)
        body = build_body(
            config.architecture, objective.output_count, config.width, config.uses_pretrained_weights, config.recipe
        )
        network = GraderNetwork(body, objective.output_count, len(samples.labels))
        objective.initialize_readout(network.readout)
        targets = objective.build_targets(samples)
        classes = torch.from_numpy(samples.classes)
        class_frequencies = torch.bincount(classes, minlength=len(samples.labels)) / len(classes)

        def compute_batch_loss(wrapped_body: nn.Module, indices: np.ndarray, rng: np.random.Generator) -> Tensor:
            patches = apply_enhancement(self.augment_samples(config, indices, rng), config)
            inputs = to_input_tensor(patches).to(device)
            outputs = _run_body(wrapped_body, inputs, config)
            loss = objective.compute_loss(outputs, targets[indices].to(device))
            if spec.use_focal_loss:  # it replaces cross-entropy, but is added to a regression loss
                logits = network.readout(outputs.cpu())
                focal_loss = compute_focal_loss(logits, classes[indices], class_frequencies).to(device)
                loss = loss + focal_loss if is_regression else focal_loss
            if predict_soft_targets and rng.random() < DISTILLATION_PROBABILITY:
                loss = loss + objective.compute_loss(outputs, predict_soft_targets(inputs))
            return loss

        history = fit_network(
            body,
            compute_batch_loss,
            build_schedule(config, len(samples)),
            self.environment.context,
            log=lambda message: self.environment.log(f"{self.stage_name}, {config.architecture}: {message}"),
            checkpoint=self._get_checkpoint(config, targets),
            validate=lambda: self._score_held_out(network, config, objective),
        )
        if spec.pool_all_stages and is_regression:
            run_network = partial(_predict_outputs, body, config=config)
            solve_last_layer(body[-1].classifier, run_network, samples, targets, config.seed)
        return TrainedNetwork(network.eval(), history)

    def _train_teacher(self, teacher_config: GraderConfig) -> Callable[[Tensor], Tensor]:
        """Return a function from a batch of inputs to the teacher's soft targets."""
        member_configs = teacher_config.member_configs
        bodies = [self.get_trained_network(member).network.body for member in member_configs]
        weights = self.get_member_weights(teacher_config)
        objective = self.get_objective(teacher_config)

        def predict_soft_targets(inputs: Tensor) -> Tensor:
            with torch.no_grad():
                return sum(
                    weight * objective.to_soft_targets(_run_body(body.to(inputs.device), inputs, member))
                    for body, member, weight in zip(bodies, member_configs, weights, strict=True)
                )

        return predict_soft_targets

    def _fit_member_weights(self, config: GraderConfig) -> tuple[float, ...]:
        """Train the members again without some groups, and fit the weights on those groups."""
        samples = self.samples
        shuffled_groups = np.random.default_rng(config.seed).permutation(np.unique(samples.groups))
        is_held_out = np.isin(samples.groups, shuffled_groups[::WEIGHT_FITTING_GROUP_STRIDE])
        if len(set(samples.classes[~is_held_out])) < len(samples.labels):
            raise ModelError("There are too few groups to fit the ensemble's weights. Pass --combine weighted.")
        training = samples.select_subset(~is_held_out)
        held_out = samples.select_subset(is_held_out)
        run = GraderTrainingRun(self.environment, training, f"{self.stage_name}, weight fitting")
        probabilities = []
        for member in config.member_configs:
            network = run.get_trained_network(member).network
            logits = network.readout(_predict_outputs(network.body, held_out.patches, member))
            probabilities.append(logits.softmax(dim=1).numpy())
        return fit_member_weights(np.stack(probabilities), held_out.classes)

    def _score_held_out(
        self, network: GraderNetwork, config: GraderConfig, objective: TrainingObjective
    ) -> dict[str, float]:
        if not self.held_out:
            return {}
        outputs = _predict_outputs(network.body, self.held_out.patches, config)
        is_correct = network.readout(outputs).argmax(dim=1).numpy() == self.held_out.classes
        loss = objective.compute_loss(outputs, objective.build_targets(self.held_out))
        return {"held_out_loss": loss.item(), "held_out_accuracy": float(is_correct.mean())}

    def _get_checkpoint(self, config: GraderConfig, targets: Tensor) -> Checkpoint | None:
        """Name the checkpoint by a hash of the settings and the data. Changing its input orphans users' checkpoints."""
        if self.environment.checkpoints is None:
            return None
        settings = f"({config.to_checkpoint_key()}, {self.samples.metadata!r})".encode()
        data = compute_fingerprints(self.samples.patches).tobytes() + targets.numpy().tobytes()
        digest = hashlib.sha256(settings + data).hexdigest()
        return Checkpoint(self.environment.checkpoints.reserve_path(digest), digest)


def build_schedule(config: GraderConfig, image_count: int) -> TrainingSchedule:
    """The maize paper names no optimiser, so only the cotton paper's recipe replaces the default one."""
    spec = config.architecture_spec
    epoch_count = config.get_epoch_count(image_count)
    if spec.sgd_learning_rate is None or config.recipe != TrainingRecipe.PAPER:
        return TrainingSchedule(image_count, epoch_count, spec.learning_rate, config.seed)
    return TrainingSchedule(
        image_count,
        epoch_count,
        spec.sgd_learning_rate,
        config.seed,
        batch_size=COTTON_BATCH_SIZE,
        weight_decay=COTTON_WEIGHT_DECAY,
        optimiser_class=partial(torch.optim.SGD, momentum=COTTON_MOMENTUM),
        is_rate_constant=True,
    )


def apply_enhancement(patches: np.ndarray, config: GraderConfig) -> np.ndarray:
    """Enhance the contrast of `patches` if `config.enhance` is set."""
    return np.stack([enhance_contrast(patch) for patch in patches]) if config.enhance else patches


def _run_body(body: nn.Module, inputs: Tensor, config: GraderConfig) -> Tensor:
    with autocast_bfloat16(inputs.device, enabled=config.architecture_spec.use_bfloat16):
        return body(inputs).float()


@torch.no_grad()
def _predict_outputs(body: nn.Module, patches: np.ndarray, config: GraderConfig) -> Tensor:
    """Run `body` on uint8 patches in batches, and return its outputs on the CPU."""
    device = next(body.parameters()).device
    outputs = []
    for batch in np.array_split(patches, 1 + len(patches) // INFERENCE_BATCH_SIZE):
        inputs = to_input_tensor(apply_enhancement(batch, config)).to(device)
        outputs.append(_run_body(body, inputs, config).cpu())
    return torch.cat(outputs)
