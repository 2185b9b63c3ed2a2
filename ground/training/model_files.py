"""The files that `train` writes: the model, its curves, and checkpoints until both exist."""

from collections.abc import Sequence
from pathlib import Path

from edge.common.output_files import staged_output_file, validate_output_file
from ground.training.curves import write_training_curves
from models.bundle import ModelBundle, write_bundle
from models.evaluation.history import TrainingHistory
from models.fit.checkpoint_store import CheckpointStore


class TrainingOutputFiles:
    def __init__(self, model_path: Path, overwrite: bool) -> None:
        """Raise InputError now, before training starts, if the files could not be written afterwards."""
        validate_output_file(model_path, overwrite)
        self._model_path = model_path
        self._curves_path = model_path.with_name(f"{model_path.name}.curves.svg")
        self._overwrite = overwrite
        validate_output_file(self._curves_path, overwrite)
        self.checkpoints = CheckpointStore(model_path)

    def save_model(self, model: ModelBundle, histories: Sequence[TrainingHistory]) -> Path | None:
        """Write the files, and return the path of the curves. Without any epochs, an earlier model's are removed."""
        has_curves = any(histories)
        with staged_output_file(self._model_path, self._overwrite) as staged_path:
            write_bundle(staged_path, model)
        with staged_output_file(self._curves_path, self._overwrite) as staged_path:
            if has_curves:
                write_training_curves(staged_path, histories)
        self.checkpoints.remove_checkpoints()
        return self._curves_path if has_curves else None
