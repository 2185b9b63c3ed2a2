"""Spray model files that have no held-out scores."""

from dataclasses import replace

from models.bundle import open_bundle, write_bundle
from models.spray.quality import is_better_than_chance
from models.spray.serialization import load_classifier
from tests.support.paths import STORED


def test_model_without_scores_loads_with_unknown_quality(tmp_path):
    with open_bundle(STORED / "field-v1.model") as bundle:
        settings = {key: value for key, value in bundle.info.items() if key != "scores"}
    write_bundle(tmp_path / "model", replace(bundle, info=settings))
    model = load_classifier(tmp_path / "model")
    assert model.scores == {}
    assert is_better_than_chance(model) is None
