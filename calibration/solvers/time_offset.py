"""Estimation of the time offset between a video and a log, by correlating observed and predicted image motion."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from calibration.geometry.camera import Camera
from calibration.solvers.extrinsics import MountFit, fit_mount
from calibration.solvers.motion_model import FramePairs, PoseInterpolator, fit_similarity_rates, predict_points

SAMPLE_INTERVAL_S = 0.1
MAX_CANDIDATE_COUNT = 5
MIN_CANDIDATE_SEPARATION_S = 0.6
NEIGHBOUR_OFFSET_S = 0.15
CHANCE_MARGIN = 1.25  # the `TimeAlignment.margin` that scores a confidence of 0.5
MIN_CONFIDENCE = 0.7
MISSING_POSE_RESIDUAL = 4.0  # in median residuals: a frame pair outside the log counts as a poor fit
PROBE_POINTS = np.array([0.3, 0.3j, -0.3, -0.3j])


@dataclass(frozen=True, eq=False)
class TimeAlignment:
    mount: MountFit
    explained_fraction: float  # of the variation in the image motion
    runner_up_offset_s: float  # the second best offset, whether a neighbour or a distant peak
    margin: float  # the log-likelihood ratio over the runner-up, divided by the square root of the pair count

    @property
    def confidence(self) -> float:
        """A score from 0 to 1. It is not a probability."""
        margin_score = 1 - CHANCE_MARGIN / (max(self.margin, 0) + CHANCE_MARGIN)
        return max(min(self.explained_fraction, margin_score), 0)


class PredictedMotion:
    """The image motion that a log predicts, sampled every `SAMPLE_INTERVAL_S` over `span_s`."""

    def __init__(self, camera: Camera, interpolate_poses: PoseInterpolator, span_s: tuple[float, float]) -> None:
        self.camera = camera
        self.interpolate_poses = interpolate_poses
        self._times_s = np.arange(span_s[0], span_s[1] + SAMPLE_INTERVAL_S, SAMPLE_INTERVAL_S)
        pair_times_s = self._times_s[:, None] + (-SAMPLE_INTERVAL_S, SAMPLE_INTERVAL_S)
        intervals_s = np.full(len(self._times_s), 2 * SAMPLE_INTERVAL_S)
        before = np.tile(PROBE_POINTS, (len(self._times_s), 1))
        after = predict_points(camera, interpolate_poses(pair_times_s.ravel()), intervals_s, before)
        self._rates = _compute_compressed_rates(before, after, intervals_s)

    def find_candidate_offsets_s(self, frame_pairs: FramePairs) -> list[float]:
        """Return the highest correlation peaks. They are insensitive to errors in the height, angles and lens."""
        offsets_s, scores = self._score_offsets(frame_pairs)
        peak_indices = np.flatnonzero((scores > np.roll(scores, 1)) & (scores >= np.roll(scores, -1)))
        best_indices = peak_indices[np.argsort(-scores[peak_indices])[: 10 * MAX_CANDIDATE_COUNT]]
        candidates_s: list[float] = []
        for offset_s in offsets_s[best_indices].tolist():
            if all(abs(offset_s - other_s) > MIN_CANDIDATE_SEPARATION_S for other_s in candidates_s):
                candidates_s.append(offset_s)
        return candidates_s[:MAX_CANDIDATE_COUNT]

    def _score_offsets(self, frame_pairs: FramePairs) -> tuple[np.ndarray, np.ndarray]:
        """Return every offset, and its masked cross-correlation: -inf where under a quarter of the pairs overlap."""
        sample_indices = np.rint(frame_pairs.times_s.mean(axis=1) / SAMPLE_INTERVAL_S).astype(int)
        first_index = sample_indices.min()
        sample_indices = sample_indices - first_index
        sample_count = sample_indices.max() + 1
        observed = np.zeros((sample_count, 4))
        observed[sample_indices] = _compute_compressed_rates(
            frame_pairs.before, frame_pairs.after, frame_pairs.intervals_s
        )
        observed_mask = np.zeros((sample_count, 1))
        observed_mask[sample_indices] = 1
        predicted = np.nan_to_num(self._rates)
        predicted_mask = np.isfinite(self._rates).all(axis=1, keepdims=True)

        overlap_count = np.maximum(_correlate_columns(predicted_mask, observed_mask), 1)
        predicted_sum = _correlate_columns(predicted, observed_mask)
        observed_sum = _correlate_columns(predicted_mask, observed)
        covariance = (_correlate_columns(predicted, observed) - predicted_sum * observed_sum / overlap_count).sum(
            axis=1
        )
        variance = (_correlate_columns(predicted**2, observed_mask) - predicted_sum**2 / overlap_count).sum(axis=1)
        has_enough_overlap = overlap_count[:, 0] >= len(frame_pairs) / 4
        scores = np.where(has_enough_overlap, covariance / np.sqrt(np.maximum(variance, 1e-6)), -np.inf)
        lags = np.arange(len(scores)) - sample_count + 1 - first_index
        return self._times_s[0] + lags * SAMPLE_INTERVAL_S, scores


def estimate_time_offset(prediction: PredictedMotion, frame_pairs: FramePairs) -> TimeAlignment | None:
    """Fit each candidate offset, and return the best. Return None if the log has no long enough airborne interval."""
    offsets_s = prediction.find_candidate_offsets_s(frame_pairs)
    fits = [fit_mount(prediction.camera, frame_pairs, prediction.interpolate_poses, offset_s) for offset_s in offsets_s]
    fits = [fit for fit in fits if math.isfinite(fit.median_residual)]
    if not fits:
        return None
    residual_scale = min(fit.median_residual for fit in fits)
    best_fit = min(fits, key=lambda fit: _compute_robust_costs(fit, residual_scale).sum())
    other_fits = [fit for fit in fits if abs(fit.offset_s - best_fit.offset_s) > NEIGHBOUR_OFFSET_S]
    return evaluate_alignment(best_fit, other_fits, frame_pairs, prediction.interpolate_poses)


def evaluate_alignment(
    best_fit: MountFit, other_fits: list[MountFit], frame_pairs: FramePairs, interpolate_poses: PoseInterpolator
) -> TimeAlignment:
    """Compare `best_fit` with `other_fits` and with its two neighbouring offsets.

    A fit's own standard deviation is too small in steady flight, where it treats the log's noise as manoeuvres.
    """
    neighbour_fits = [
        fit_mount(best_fit.camera, frame_pairs, interpolate_poses, best_fit.offset_s + shift_s, fix_offset=True)
        for shift_s in (-NEIGHBOUR_OFFSET_S, NEIGHBOUR_OFFSET_S)
    ]
    best_costs = _compute_robust_costs(best_fit, best_fit.median_residual)
    margins = {}
    for fit in other_fits + neighbour_fits:
        excess_costs = _compute_robust_costs(fit, best_fit.median_residual) - best_costs
        margins[fit.offset_s] = float(excess_costs.sum()) / math.sqrt(len(frame_pairs))
    runner_up_offset_s = min(margins, key=margins.__getitem__)
    explained_fraction = _compute_explained_fraction(best_fit, frame_pairs)
    return TimeAlignment(best_fit, explained_fraction, runner_up_offset_s, margins[runner_up_offset_s])


def _compute_explained_fraction(fit: MountFit, frame_pairs: FramePairs) -> float:
    """Use only the 15% of pairs farthest from the median motion, because any log explains steady flight."""
    has_pose = np.isfinite(fit.residuals)
    observed = fit_similarity_rates(frame_pairs.before, frame_pairs.after, frame_pairs.intervals_s)[has_pose]
    predicted = fit_similarity_rates(frame_pairs.before, fit.predicted_points, frame_pairs.intervals_s)[has_pose]
    residuals = _apply_median_filter(np.linalg.norm(observed - predicted, axis=1))
    variations = _apply_median_filter(np.linalg.norm(observed - np.median(observed, axis=0), axis=1))
    is_manoeuvre = variations >= np.quantile(variations, 0.85)
    return float(1 - residuals[is_manoeuvre].sum() / max(variations[is_manoeuvre].sum(), 1e-9))


def _apply_median_filter(values: np.ndarray) -> np.ndarray:
    """Remove single outliers, which occur when a frame pair is matched with an offset of one crop row."""
    return cast(np.ndarray, np.median([np.roll(values, 1), values, np.roll(values, -1)], axis=0))


def _compute_robust_costs(fit: MountFit, residual_scale: float) -> np.ndarray:
    """Return the Cauchy loss of each frame pair."""
    return cast(np.ndarray, np.log1p(np.nan_to_num(fit.residuals / residual_scale, nan=MISSING_POSE_RESIDUAL) ** 2 / 4))


def _compute_compressed_rates(before: np.ndarray, after: np.ndarray, intervals_s: np.ndarray) -> np.ndarray:
    """Compress with arcsinh, so that the fast image motion near the ground does not dominate the correlation."""
    return cast(np.ndarray, np.arcsinh(fit_similarity_rates(before, after, intervals_s)))


def _correlate_columns(signal: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Return the full cross-correlation along axis 0, computed by FFT."""
    lag_count = len(signal) + len(template) - 1
    fft_size = 1 << lag_count.bit_length()
    spectrum = np.fft.rfft(signal, fft_size, axis=0) * np.fft.rfft(template[::-1], fft_size, axis=0)
    return np.fft.irfft(spectrum, fft_size, axis=0)[:lag_count]
