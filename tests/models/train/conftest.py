"""Reductions of the fixed costs of training and conversion, which dominate on the tests' tiny datasets."""

from functools import partial

import pytest

SHALLOW_UNIT_COUNTS = (2, 3, 2)


@pytest.fixture(scope="module", autouse=True)
def reduced_sample_counts():
    from models.train import grader_trainer, loop
    from models.train.baseline import use_single_thread

    with pytest.MonkeyPatch.context() as patch, use_single_thread():
        patch.setattr(loop, "BATCH_NORM_CALIBRATION_BATCHES", 3)
        patch.setattr(loop, "MAX_VALIDATIONS", 2)
        patch.setattr(grader_trainer, "CALIBRATION_PATCH_COUNT", 24)
        patch.setattr(grader_trainer, "OOD_AUGMENTED_PATCH_COUNT", 600)
        yield


@pytest.fixture(scope="module")
def shallow_shufflenets():
    """Both ShuffleNets have 7 units instead of 16. They keep every kind of layer."""
    from models.train import shufflenet
    from models.train.networks import import_torchvision

    torchvision_models = import_torchvision().models
    build_shallow = partial(torchvision_models.ShuffleNetV2, list(SHALLOW_UNIT_COUNTS), [24, 48, 96, 192, 1024])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shufflenet, "STAGE_UNIT_COUNTS", SHALLOW_UNIT_COUNTS)
        patch.setattr(torchvision_models, "shufflenet_v2_x0_5", build_shallow)
        yield
