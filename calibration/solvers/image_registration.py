"""Estimation of the homography between two small greyscale frames of the same ground."""

from typing import NamedTuple, cast

import cv2
import numpy as np

OUTPUT_POINT_COUNT = 12
MIN_INLIER_COUNT = 16
INLIER_THRESHOLD_PX = 1.5
MARGIN_PX = 8


class Registration(NamedTuple):
    second_from_first: np.ndarray  # the (3, 3) homography
    inliers_px: np.ndarray  # (point, 2), in the first frame


def register_frames(first: np.ndarray, second: np.ndarray, initial_estimate: np.ndarray | None) -> Registration | None:
    """Return the homography with `OUTPUT_POINT_COUNT` inliers, or None if the frames do not match.

    If `initial_estimate` is None or fails, a slower feature search is used, which tolerates large displacements.
    """
    if initial_estimate is not None:
        registration = _refine_homography(first, second, initial_estimate)
        if registration is not None:
            return registration
    coarse_estimate = _match_orb_features(first, second)
    return None if coarse_estimate is None else _refine_homography(first, second, coarse_estimate)


def _refine_homography(first: np.ndarray, second: np.ndarray, estimate: np.ndarray) -> Registration | None:
    """Warp `second` by `estimate`, and measure the remaining motion with Lucas-Kanade tracking."""
    size_px = first.shape[::-1]
    interior_mask = np.pad(np.ones(np.subtract(first.shape, 2 * MARGIN_PX).clip(0), np.uint8), MARGIN_PX)
    overlap_mask = cv2.warpPerspective(interior_mask, estimate, size_px, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
    corners = cv2.goodFeaturesToTrack(first, maxCorners=70, qualityLevel=0.01, minDistance=14, mask=overlap_mask)
    if corners is None or len(corners) < MIN_INLIER_COUNT:
        return None
    warped = cv2.warpPerspective(
        second, estimate, size_px, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )
    # Lucas-Kanade assumes constant brightness, so a change of exposure would be measured as motion.
    exposure_gain = cv2.mean(first, overlap_mask)[0] / max(cv2.mean(warped, overlap_mask)[0], 1)
    warped = cv2.convertScaleAbs(warped, alpha=exposure_gain)
    tracked, status, _ = cv2.calcOpticalFlowPyrLK(first, warped, corners, corners.copy(), winSize=(15, 15), maxLevel=2)
    is_tracked = status.ravel() > 0
    correction = _fit_homography(corners[is_tracked], tracked[is_tracked], INLIER_THRESHOLD_PX)
    if correction is None or len(correction.inliers_px) < 0.5 * len(corners):
        return None
    return Registration(estimate @ correction.second_from_first, _select_spread_points(correction.inliers_px))


def _select_spread_points(points_px: np.ndarray) -> np.ndarray:
    """Select `OUTPUT_POINT_COUNT` points, at even steps in the order of their bearing from the centroid."""
    order = np.argsort(np.angle((points_px - points_px.mean(axis=0)) @ (1, 1j)))
    return cast(
        np.ndarray, points_px[order[np.linspace(0, len(order), OUTPUT_POINT_COUNT, endpoint=False).astype(int)]]
    )


def _match_orb_features(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    orb = cv2.ORB.create(500, nlevels=2, edgeThreshold=16, fastThreshold=5)
    first_keypoints, first_descriptors = orb.detectAndCompute(first, None)
    second_keypoints, second_descriptors = orb.detectAndCompute(second, None)
    if min(len(first_keypoints), len(second_keypoints)) < MIN_INLIER_COUNT:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(first_descriptors, second_descriptors)
    first_px = np.array([first_keypoints[match.queryIdx].pt for match in matches])
    second_px = np.array([second_keypoints[match.trainIdx].pt for match in matches])
    registration = _fit_homography(first_px, second_px, 2 * INLIER_THRESHOLD_PX)
    return None if registration is None else registration.second_from_first


def _fit_homography(first_px: np.ndarray, second_px: np.ndarray, threshold_px: float) -> Registration | None:
    """Fit with RANSAC. Return None for too few inliers, or for an implausible change of area."""
    if len(first_px) < MIN_INLIER_COUNT:
        return None
    homography, inlier_mask = cv2.findHomography(first_px, second_px, cv2.RANSAC, threshold_px)
    if homography is None or inlier_mask.sum() < MIN_INLIER_COUNT or not 0.25 < np.linalg.det(homography[:2, :2]) < 4:
        return None
    return Registration(homography, first_px.reshape(-1, 2)[inlier_mask.ravel() > 0].astype(float))
