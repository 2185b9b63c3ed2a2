"""The reader of spray and non-spray areas drawn on a map, in any vector format."""

from pathlib import Path

from shapely.geometry.base import BaseGeometry

from ground.geo.feature import Feature, split_geometry
from ground.geo.map_files import MapError, translate_map_errors
from ground.geo.outlines import build_valid_area, can_enclose_area, is_open_line
from ground.geo.vector_reader import read_features
from ground.learning.label_map import BOOLEAN_LABELS, SprayLabelMap, make_unknown_labels_error
from ground.learning.rasterize import LabelledArea
from models.fit.cell_samples import UNSURE


def read_areas(path: Path, label_map: SprayLabelMap, default_label: int | None = None) -> list[LabelledArea]:
    """A feature's label comes from its name or attributes, else from `default_label`, else from its layer's name."""
    features = [feature for feature in read_features(path) if _get_closed_parts(feature)]
    areas = []
    unknown_texts = []
    with translate_map_errors(path):
        if not features:
            raise MapError("contains only points and open lines. Draw polygons.")
        feature_labels = [_get_feature_label(feature, label_map) for feature in features]
        # In a layer named "spray" that contains a "spray" and a "pond", the pond must not inherit the layer's label.
        layers_with_labels = {
            feature.layer for feature, label in zip(features, feature_labels, strict=True) if label is not None
        }
        for feature, feature_label in zip(features, feature_labels, strict=True):
            label = default_label if feature_label is None else feature_label
            if label is None and feature.layer not in layers_with_labels:
                label = label_map.get_label(feature.layer)
            if label is None:
                unknown_texts += _get_texts(feature) or [feature.layer or "(no name)"]
            else:
                areas += [
                    LabelledArea(build_valid_area(part, feature.name), label) for part in _get_closed_parts(feature)
                ]
    if unknown_texts:
        raise make_unknown_labels_error(path, unknown_texts)
    return areas


def _get_closed_parts(feature: Feature) -> list[BaseGeometry]:
    return [part for part in split_geometry(feature.geometry) if can_enclose_area(part) and not is_open_line(part)]


def _get_texts(feature: Feature) -> list[str]:
    return [text for text in (feature.name, *feature.properties.values()) if isinstance(text, str) and text.strip()]


def _get_feature_label(feature: Feature, label_map: SprayLabelMap) -> int | None:
    """An integer attribute matches a custom label such as `class=2`. An unlabelled keep-out zone is unsure."""
    labels = {label_map.get_label(text) for text in _get_texts(feature)}
    for key, value in feature.properties.items():
        if isinstance(value, int) and label_map.get_label(key) is None:
            labels.add(label_map.get_label(f"{key}={value}"))
        if key.lower() == "spray":
            labels.add(BOOLEAN_LABELS.get(str(value).strip().lower().removesuffix(".0")))
    labels.discard(None)
    if len(labels) > 1:
        raise MapError(f"gives the shape {feature.name!r} two classes in its name and attributes. Correct one.")
    if labels:
        return labels.pop()
    return UNSURE if feature.role == "keep_out" else None
