"""The `paper` profile, against a literal implementation of the published method."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.common.video import Video
from models.spray.frame_classifier import FrameClassifier, SlidingWindow, downsample_frame
from models.spray.serialization import load_classifier
from models.spray.subspace import compute_principal_axes
from sim.benchmarks.reference_msm import ReferenceMsmClassifier, compute_pca_basis


@given(st.integers(16, 1100), st.integers(16, 1300), st.integers(2, 16), st.integers(0, 99))
def test_downsampling_matches_area_averaging(row_count, column_count, size_px, seed):
    coarse_image = np.random.default_rng(seed).integers(0, 256, (23, 29), np.uint8)
    image = cv2.resize(coarse_image, (column_count, row_count), interpolation=cv2.INTER_NEAREST)
    expected = cv2.resize(image.astype(float), (size_px, size_px), interpolation=cv2.INTER_AREA)
    assert np.abs(downsample_frame(image, size_px) - expected.ravel()).max() < 0.51


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("input_dims", [1, 2, 3])
def test_sliding_window_matches_reference_implementation(rendered_flight, centred, input_dims):
    video = Video(rendered_flight.video_path)
    frames = [video.retrieve_frame() for index, _ in enumerate(video.iter_frame_times_s()) if index % 20 == 0]
    frames[10:14] = [frames[10]] * 4  # a window of rank 1
    class_samples = np.split(np.array([downsample_frame(frame, 8) for frame in frames]), [14])
    bases = np.stack([compute_principal_axes(samples, 5, centred) for samples in class_samples])
    window = SlidingWindow(FrameClassifier(bases, input_dims, centred, size_px=8, stride=20, window=4, land="cropland"))
    reference = ReferenceMsmClassifier(
        np.stack([compute_pca_basis(samples, 5, centred) for samples in class_samples]), input_dims, centred
    )
    actual = [window.push_frame(frame) for frame in frames]
    expected = [reference.push_frame(frame) for frame in frames]
    assert actual[:3] == expected[:3] == [None] * 3
    assert np.array(actual[3:]) == pytest.approx(np.array(expected[3:]), abs=1e-6)


@pytest.mark.parametrize("grey_level", [0, 255])
def test_black_or_saturated_frame_is_not_classified(spray_model_paths, grey_level):
    window = SlidingWindow(load_classifier(spray_model_paths["paper"]))
    noise_frames = np.random.default_rng(0).integers(0, 256, (4, 90, 160), np.uint8)
    similarities = [window.push_frame(frame) for frame in noise_frames]
    assert similarities[-1] is not None
    assert window.push_frame(np.full((90, 160), grey_level, np.uint8)) is None
