"""Writing of a trained model, its curves and its checkpoints."""

from ground.training.model_files import TrainingOutputFiles
from models.bundle import ModelBundle
from tests.support.training import list_visible_names

MODEL = ModelBundle("trained segmenter", {}, {})
HISTORY = [{"loss": 0.9}, {"loss": 0.4, "held_out_loss": 0.5, "held_out_iou": 0.7}]


def test_curves_are_labelled_and_deterministic(tmp_path):
    first, second = (TrainingOutputFiles(tmp_path / name, False).save_model(MODEL, [HISTORY]) for name in "ab")
    assert all(label in first.read_text() for label in ("training loss", "held-out loss", "held-out IoU"))
    assert first.read_bytes() == second.read_bytes()


def test_model_without_history_removes_stale_curves(tmp_path):
    TrainingOutputFiles(tmp_path / "model", overwrite=False).save_model(MODEL, [HISTORY])
    assert TrainingOutputFiles(tmp_path / "model", overwrite=True).save_model(MODEL, [[]]) is None
    assert list_visible_names(tmp_path) == ["model"]


def test_saving_deletes_only_reserved_checkpoints(tmp_path):
    output_files = TrainingOutputFiles(tmp_path / "model", overwrite=True)
    checkpoint_path = output_files.checkpoints.reserve_path("0" * 64)
    checkpoint_path.parent.mkdir()
    checkpoint_path.touch()
    checkpoint_path.with_name("notes.txt").touch()
    output_files.save_model(MODEL, [[]])
    assert list_visible_names(checkpoint_path.parent) == ["notes.txt"]
