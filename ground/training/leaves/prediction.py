"""Diagnosis of leaf images, with an annotated copy of each."""

from pathlib import Path

import cv2
import numpy as np
from typing_extensions import TypedDict

from edge.common.errors import InputError
from ground.datasets.leaves import HEIC_SUFFIXES, read_leaf_image
from ground.training.feedback import UserFeedback
from ground.training.image_outputs import stage_optional_outputs, write_records_csv
from ground.training.options import PredictOptions
from ground.training.results import SIMULATOR_SOURCE
from ground.trials.colour_correction import apply_colour_gains, compute_grey_card_gains, list_image_paths
from models.callbacks import LogCallback
from models.leaves.model import Diagnosis, load_leaf_classifier
from models.leaves.regions import scale_image

DIAGNOSES_NAME = "diagnoses.csv"
ANNOTATION_SUFFIX = ".diagnosis.jpg"
HEALTHY_LABEL = "healthy"
MIN_IMAGES_FOR_PROGRESS = 20
ANNOTATION_SIDE_PX = 800
CAPTION_HEIGHT_PX = 40
WHITE_BGR = (255, 255, 255)
MAGENTA_BGR = (255, 0, 255)


class ImageDiagnosis(TypedDict):
    file: str
    diagnosis: str
    confidence: float
    discoloured_share: float | None  # the fraction of the leaf that is not green; None if no leaf was found
    doubt: str | None  # why the diagnosis is unknown
    drawing: str | None  # the path of the annotated image


class DiagnosesSummary(TypedDict):
    pictures: list[ImageDiagnosis]


def run_leaf_prediction(options: PredictOptions, feedback: UserFeedback) -> DiagnosesSummary:
    classifier, bundle = load_leaf_classifier(options.model_path)
    annotation_names = _assign_annotation_names(options.input_path, feedback.log)
    gains_bgr = (
        compute_grey_card_gains(options.grey_card_path, options.card_level, None) if options.grey_card_path else None
    )
    results = []
    with (
        stage_optional_outputs(options, [DIAGNOSES_NAME, *annotation_names.values()]) as staging_directory,
        feedback.track_progress("Diagnosing", "images") as report_progress,
    ):
        for path, annotation_name in annotation_names.items():
            image = apply_colour_gains(read_leaf_image(path), gains_bgr)
            diagnosis = classifier.diagnose_image(image)
            annotation_path = options.output_directory / annotation_name if options.output_directory else None
            results.append(_summarize_diagnosis(path, diagnosis, annotation_path))
            if staging_directory:
                annotated = _draw_diagnosis(image, diagnosis, classifier.config.feature_set)
                (staging_directory / annotation_name).write_bytes(cv2.imencode(".jpg", annotated)[1].tobytes())
            if len(annotation_names) > MIN_IMAGES_FOR_PROGRESS:
                report_progress(len(results), len(annotation_names))
        if staging_directory:
            write_records_csv(staging_directory / DIAGNOSES_NAME, results)
    if bundle.info["trained_on"]["source"] == SIMULATOR_SOURCE:
        feedback.log("Warning: this model was trained only on the simulator. Do not fertilise by its diagnoses.")
    return DiagnosesSummary(pictures=results)


def _assign_annotation_names(input_path: Path, log: LogCallback) -> dict[Path, str]:
    """Return a unique annotation file name for each input image. Annotations of an earlier run are not inputs."""
    if input_path.is_dir():
        heic_count = sum(path.suffix.lower() in HEIC_SUFFIXES for path in input_path.rglob("*"))
        if heic_count:
            log(f"Warning: ignored {heic_count} HEIC images, which cannot be read. Export them as JPEG.")
    names: dict[Path, str] = {}
    used_stems: set[str] = set()
    for path in list_image_paths(input_path):
        if path.name.endswith(ANNOTATION_SUFFIX):
            continue
        stem = path.stem
        while stem.casefold() in used_stems:
            stem = f"{stem}-{len(used_stems)}"
        used_stems.add(stem.casefold())
        names[path] = stem + ANNOTATION_SUFFIX
    if not names:
        raise InputError(f"{input_path} has only annotated images from an earlier run. Pass the original images.")
    return names


def _summarize_diagnosis(path: Path, diagnosis: Diagnosis, annotation_path: Path | None) -> ImageDiagnosis:
    leaf = diagnosis.leaf
    discoloured_fraction = cv2.countNonZero(leaf.find_discoloured_region()) / cv2.countNonZero(leaf.interior_mask)
    return ImageDiagnosis(
        file=str(path),
        diagnosis=diagnosis.label,
        confidence=round(diagnosis.confidence, 3),
        discoloured_share=round(discoloured_fraction, 3) if leaf.is_found else None,
        doubt=diagnosis.unknown_reason.value if diagnosis.unknown_reason else None,
        drawing=str(annotation_path) if annotation_path else None,
    )


def _draw_diagnosis(image: np.ndarray, diagnosis: Diagnosis, feature_set: str) -> np.ndarray:
    """Outline the leaf in white and its symptoms in magenta, and add a caption below."""
    canvas = scale_image(image, ANNOTATION_SIDE_PX / max(image.shape))
    if diagnosis.leaf.is_found:
        _draw_outline(canvas, diagnosis.leaf.mask, WHITE_BGR)
        _draw_outline(canvas, _find_symptom_region(diagnosis, feature_set), MAGENTA_BGR)
    detail = diagnosis.unknown_reason.value if diagnosis.unknown_reason else f"{diagnosis.confidence:.2f}"
    right_padding_px = max(0, ANNOTATION_SIDE_PX // 2 - canvas.shape[1])
    canvas = cv2.copyMakeBorder(canvas, 0, CAPTION_HEIGHT_PX, 0, right_padding_px, cv2.BORDER_CONSTANT)
    caption = f"{diagnosis.label}: {detail}"
    cv2.putText(canvas, caption, (10, len(canvas) - 12), cv2.FONT_HERSHEY_SIMPLEX, 0.7, WHITE_BGR, 1, cv2.LINE_AA)
    return canvas


def _find_symptom_region(diagnosis: Diagnosis, feature_set: str) -> np.ndarray:
    # K-means also finds three clusters in a healthy leaf, none of which is a symptom.
    if feature_set == "texture" and diagnosis.label.casefold() != HEALTHY_LABEL:
        region = diagnosis.leaf.find_least_green_cluster()
    else:
        region = diagnosis.leaf.find_discoloured_region()
    return cv2.medianBlur(region, 3)  # removes slivers of background colour along the leaf's edge


def _draw_outline(canvas: np.ndarray, mask: np.ndarray, colour_bgr: tuple[int, int, int]) -> None:
    scaled_mask = cv2.resize(mask, canvas.shape[1::-1]) // 128
    contours = cv2.findContours(scaled_mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(canvas, contours, -1, colour_bgr, 2, cv2.LINE_AA)
